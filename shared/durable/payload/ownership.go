package payload

import (
	"regexp"
	"slices"
	"strings"
)

const (
	markerName  = "managed_by"
	markerValue = "dts"
	// goSDKMarker is metadata that the Go SDK writes in place of the marker. It proves
	// nothing unless the operator lists it in PAYLOAD_EXTRA_MARKERS.
	goSDKMarker = "durabletask_sha256"
	// folderMarker is metadata of a Data Lake folder, which can be named like a payload.
	folderMarker = "hdi_isfolder"
)

// sdkName matches the names that the SDKs give a payload.
var sdkName = regexp.MustCompile(`(^|/)[0-9a-f]{32}$`)

// marking is what a blob's metadata says of its owner.
type marking int

const (
	unmarked marking = iota
	markedOurs
	markedByOther
)

// Owns reports whether the blob of that name in the payload container is proved
// to be the scheduler's: by a marker, or by PAYLOAD_UNMARKED=delete.
func (s *Store) Owns(name string, metadata map[string]*string) bool {
	return s.owns(location{container: s.scope.container, name: name}, metadata)
}

// owns is the one place that decides whose a blob is.
func (s *Store) owns(at location, metadata map[string]*string) bool {
	if marking := s.markingOf(metadata); marking != unmarked {
		return marking == markedOurs
	}
	// PAYLOAD_UNMARKED=delete holds for the payload account's own container, never for an added account or container.
	stated := s.unmarked == DeleteUnmarked && at.account == 0 && at.container == s.scope.container
	return stated && namedLikePayload(at.name, metadata)
}

func namedLikePayload(name string, metadata map[string]*string) bool {
	return sdkName.MatchString(name) && !hasName(metadata, folderMarker)
}

func (s *Store) markingOf(metadata map[string]*string) marking {
	switch {
	case hasOtherOwner(metadata):
		return markedByOther
	case hasMarker(metadata), slices.ContainsFunc(s.extraMarkers, func(name string) bool { return hasName(metadata, name) }):
		return markedOurs
	default:
		return unmarked
	}
}

// notOwned gives the outcome of a blob that stays. No setting can make another
// owner's blob ours, so its tombstone is not kept for a later try.
func (s *Store) notOwned(marking marking) Outcome {
	switch {
	case marking == markedByOther:
		return answered(OtherOwner)
	case s.unmarked == RetryUnmarked:
		return answered(UnmarkedKept)
	default:
		return answered(Unmarked)
	}
}

// hasMarker takes the name in any case, as the SDK changes it, and the value exactly.
func hasMarker(metadata map[string]*string) bool {
	return hasName(metadata, markerName) && !hasOtherOwner(metadata)
}

func hasOtherOwner(metadata map[string]*string) bool {
	for name, value := range metadata {
		if strings.EqualFold(name, markerName) && valueOf(value) != markerValue {
			return true
		}
	}
	return false
}

func hasName(metadata map[string]*string, wanted string) bool {
	for name := range metadata {
		if strings.EqualFold(name, wanted) {
			return true
		}
	}
	return false
}
