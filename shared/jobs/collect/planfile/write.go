package planfile

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"hash"
	"io/fs"
	"os"
	"path/filepath"

	"sexton/shared/jobs/collect"
)

// Writer writes a plan, which appears under its name only when it is whole.
type Writer struct {
	path string
	file *os.File
	out  *bufio.Writer
	sum  hash.Hash
	end  endLine
}

// CheckTarget fails if a plan could not be written there, or would replace
// a file that is no plan. Call it before the hours that a pass can take.
func CheckTarget(path string) error {
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || (info.Size() > 0 && !isPlan(path))) {
		return &Error{"exists and is not a plan; name another file"}
	}
	w, err := create(path)
	if err == nil {
		w.Discard()
	}
	return err
}

// Remove removes the earlier plan that [CheckTarget] has allowed, if there is one.
func Remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return failed("replaced", err)
	}
	return nil
}

func create(path string) (*Writer, error) {
	file, err := os.CreateTemp(filepath.Dir(path), ".sexton-plan-*")
	if err != nil {
		return nil, failed("written", err)
	}
	return &Writer{path: path, file: file, out: bufio.NewWriterSize(file, 1<<16), sum: sha256.New()}, nil
}

// Create starts a plan. Call [Writer.Discard] in any case.
func Create(path string, header Header) (*Writer, error) {
	w, err := create(path)
	if err != nil {
		return nil, err
	}
	first := headerLine{
		Format: formatName, Version: version, Account: header.Account, Container: header.Container, Hub: header.Hub, Hubs: header.Hubs,
		Grace: header.Margin.Grace.Seconds(), SignalDelay: header.Margin.SignalDelay.Seconds(), Made: header.Made, Horizon: header.Horizon,
		Recent: header.Recent, RetiredHubs: header.Stated.RetiredHubs,
	}
	if header.Stated.Retention != collect.DefaultRetention {
		first.Retention = new(header.Stated.Retention.Seconds())
	}
	if err := w.line(first); err != nil {
		w.Discard()
		return nil, err
	}
	return w, nil
}

func (w *Writer) line(value any) error {
	text, err := json.Marshal(value)
	if err == nil {
		w.sum.Write(text)
		_, err = w.out.Write(append(text, '\n'))
	}
	return failed("written", err)
}

// Add adds an orphan.
func (w *Writer) Add(blob collect.Blob) error {
	w.end.Blobs++
	return w.line(Entry{Name: blob.Name, ETag: blob.ETag, Bytes: blob.Bytes, Modified: blob.Modified})
}

// Commit ends the plan and gives it its name.
func (w *Writer) Commit() error {
	w.end.SHA256 = hex.EncodeToString(w.sum.Sum(nil))
	if err := w.line(w.end); err != nil {
		return err
	}
	if err := errors.Join(w.out.Flush(), w.file.Sync(), w.file.Close()); err != nil {
		return failed("written", err)
	}
	return failed("written", os.Rename(w.file.Name(), w.path))
}

// Discard removes a plan that was not committed.
func (w *Writer) Discard() {
	w.file.Close()
	_ = os.Remove(w.file.Name()) // it is gone after Commit
}

func failed(verb string, err error) error {
	if err == nil {
		return nil
	}
	if onPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = onPath.Err
	}
	return &Error{"cannot be " + verb + ": " + err.Error()}
}
