package collect

import (
	"bufio"
	"encoding/gob"
	"io"
	"iter"
	"math"
	"os"

	"sexton/shared/core/fault"
	"sexton/shared/durable/payload"
	"sexton/shared/jobs/collect/scan"
)

// spool keeps a listing in a temporary file. It implements [scan.Spool].
type spool struct {
	file    *os.File
	encoder *gob.Encoder
	pages   int
}

// withSpool gives a source a spool of its own, for one pass.
func withSpool(source scan.Source) (_ scan.Source, closeSpool func(), err error) {
	file, err := os.CreateTemp("", "sexton-listing-*")
	if err != nil {
		return source, nil, spoolFault(err)
	}
	// Without a name it cannot outlive a killed process. Where that fails, closeSpool removes it.
	_ = os.Remove(file.Name())
	source.Spool = &spool{file: file, encoder: gob.NewEncoder(file)}
	return source, func() {
		file.Close()
		_ = os.Remove(file.Name()) // usually gone already
	}, nil
}

func spoolFault(err error) error {
	return fault.Wrap(err, &fault.Error{Service: "temporary folder", Cause: fault.LocalIO})
}

func (s *spool) Add(page []payload.Listed) error {
	s.pages++
	if err := s.encoder.Encode(page); err != nil {
		return spoolFault(err)
	}
	return nil
}

func (s *spool) All() iter.Seq2[payload.Listed, error] {
	return func(yield func(payload.Listed, error) bool) {
		decoder := gob.NewDecoder(bufio.NewReader(io.NewSectionReader(s.file, 0, math.MaxInt64)))
		for range s.pages {
			// Never reused: gob leaves a field alone whose value is zero, and so would keep another blob's.
			var page []payload.Listed
			if err := decoder.Decode(&page); err != nil {
				yield(payload.Listed{}, spoolFault(err))
				return
			}
			for _, blob := range page {
				if !yield(blob, nil) {
					return
				}
			}
		}
	}
}
