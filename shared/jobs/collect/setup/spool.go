package setup

import (
	"bufio"
	"encoding/gob"
	"io"
	"iter"
	"math"
	"os"

	"sexton/shared/core/fault"
	"sexton/shared/jobs/collect"
)

// spool keeps a listing in a temporary file. It implements [collect.Spool].
type spool struct {
	file    *os.File
	encoder *gob.Encoder
	pages   int
}

func newSpool() (*spool, error) {
	file, err := os.CreateTemp("", "sexton-listing-*")
	if err != nil {
		return nil, spoolFault(err)
	}
	// Without a name it cannot outlive a killed process. Where that fails, close removes it.
	_ = os.Remove(file.Name())
	return &spool{file: file, encoder: gob.NewEncoder(file)}, nil
}

func spoolFault(err error) error {
	return fault.Wrap(err, &fault.Error{Service: "temporary folder", Cause: fault.LocalIO})
}

func (s *spool) Add(page []collect.Blob) error {
	s.pages++
	if err := s.encoder.Encode(page); err != nil {
		return spoolFault(err)
	}
	return nil
}

func (s *spool) All() iter.Seq2[collect.Blob, error] {
	return func(yield func(collect.Blob, error) bool) {
		decoder := gob.NewDecoder(bufio.NewReader(io.NewSectionReader(s.file, 0, math.MaxInt64)))
		for range s.pages {
			// Never reused: gob leaves a field alone whose value is zero, and so would keep another blob's.
			var page []collect.Blob
			if err := decoder.Decode(&page); err != nil {
				yield(collect.Blob{}, spoolFault(err))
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

func (s *spool) close() {
	s.file.Close()
	_ = os.Remove(s.file.Name()) // usually gone already
}
