// Package planfile owns the file that carries a plan from one pass to the next.
// It is JSON Lines: a header, a line for each orphan, and a line with their number
// and a checksum, which shows a file that was cut short or edited.
package planfile

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"iter"
	"math"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"sexton/shared/durable/hub"
	"sexton/shared/durable/payload"
	"sexton/shared/jobs/collect/scan"
)

const (
	formatName = "sexton-collect-plan"
	version    = 1
)

// Header is what a plan says before its blobs.
type Header struct {
	scan.Plan
	// Hub is the id of the hub whose settings gave the container.
	Hub string
	// Recent goes with the plan, so that a sign of another hub stops whoever applies it.
	Recent scan.Sample
	Stated scan.Statement
}

type headerLine struct {
	Format      string      `json:"format"`
	Version     int         `json:"version"`
	Account     string      `json:"account"`
	Container   string      `json:"container"`
	Hub         string      `json:"hub"`
	Hubs        []hub.Ref   `json:"hubs"`
	Grace       float64     `json:"grace_seconds"`
	SignalDelay float64     `json:"signal_delay_seconds"`
	Made        time.Time   `json:"made_at"`
	Horizon     time.Time   `json:"horizon"`
	Recent      scan.Sample `json:"recent"`
	// Retention is left out if it is the default.
	Retention   *float64 `json:"retention_seconds,omitempty"`
	RetiredHubs []string `json:"retired_hubs,omitempty"`
}

type endLine struct {
	Blobs int64 `json:"total_blobs"`
	// SHA256 is of all earlier lines, without their line ends.
	SHA256 string `json:"sha256"`
}

// Error says why a file cannot be used. Its text continues a sentence that starts with the file's name.
type Error struct{ Text string }

func (e *Error) Error() string { return e.Text }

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
	if header.Stated.Retention != scan.DefaultRetention {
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
func (w *Writer) Add(blob payload.Listed) error {
	w.end.Blobs++
	return w.line(blob)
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

// maxLine is far above a header with the most hubs that can be configured.
const maxLine = 1 << 20

var (
	errNoPlan  = &Error{"is not a plan; `sexton collect plan --out FILE` writes one"}
	errDamaged = &Error{"was cut short or edited; make a new plan"}
)

// File is a plan that was found whole.
type File struct {
	Header
	// Sum counts its orphans.
	payload.Sum

	path, checksum string
}

// Open reads a plan through once, to check it.
func Open(path string) (*File, error) {
	f := &File{path: path}
	header, end, err := read(path, func(line []byte) bool {
		var entry struct{ Bytes int64 }
		err := json.Unmarshal(line, &entry)
		f.Bytes += entry.Bytes
		return err == nil
	})
	if err != nil {
		return nil, err
	}
	f.Blobs, f.checksum = end.Blobs, end.SHA256
	f.Header = Header{Hub: header.Hub, Recent: header.Recent, Plan: scan.Plan{
		Account: header.Account, Container: header.Container, Hubs: header.Hubs, Made: header.Made, Horizon: header.Horizon,
		Margin: scan.Margin{Grace: duration(header.Grace), SignalDelay: duration(header.SignalDelay)},
	}}
	f.Stated = scan.Statement{Retention: scan.DefaultRetention, RetiredHubs: header.RetiredHubs}
	if header.Retention != nil {
		f.Stated.Retention = duration(*header.Retention)
	}
	if f.Margin.Grace <= 0 || f.Margin.SignalDelay < 0 || f.Made.IsZero() {
		return nil, errDamaged
	}
	return f, nil
}

func duration(seconds float64) time.Duration {
	return time.Duration(math.Round(seconds * float64(time.Second)))
}

// Orphans reads the plan's blobs. It ends with an error if the file has changed since Open.
func (f *File) Orphans() iter.Seq2[payload.Listed, error] {
	return func(yield func(payload.Listed, error) bool) {
		wanted := true
		_, end, err := read(f.path, func(line []byte) bool {
			var entry payload.Listed
			if json.Unmarshal(line, &entry) != nil {
				return false
			}
			wanted = yield(entry, nil)
			return wanted
		})
		if err == nil && end.SHA256 != f.checksum {
			err = &Error{"was replaced while it was in use"}
		}
		if err != nil && wanted {
			yield(payload.Listed{}, err)
		}
	}
}

func isPlan(path string) bool {
	header, _, _ := read(path, func([]byte) bool { return false })
	return header.Format == formatName
}

// read passes on each orphan's line for as long as entry returns true.
func read(path string, entry func(line []byte) bool) (header headerLine, end endLine, err error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return header, end, &Error{"is not a regular file"}
	}
	file, err := os.Open(path)
	if err != nil {
		return header, end, failed("read", err)
	}
	defer file.Close()
	next := linesOf(file)
	line, err := next()
	_ = json.Unmarshal(line, &header) // the name and the version decide, since a later version may not decode
	if header.Format != formatName {
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrTooLong) {
			return header, end, failed("read", err)
		}
		return header, end, errNoPlan
	}
	if header.Version != version {
		return header, end, &Error{fmt.Sprintf("is a plan of format %d, and this Sexton reads format %d; upgrade it, or make a new plan", header.Version, version)}
	}
	sum := sha256.New()
	for blobs := int64(0); ; blobs++ {
		sum.Write(line)
		if line, err = next(); err != nil {
			return header, end, errDamaged
		}
		if !bytes.HasPrefix(line, []byte(`{"name":`)) {
			if json.Unmarshal(line, &end) != nil || end.Blobs != blobs || end.SHA256 != hex.EncodeToString(sum.Sum(nil)) {
				return header, end, errDamaged
			}
			break
		}
		if !entry(line) {
			return header, end, errDamaged
		}
	}
	if _, err := next(); !errors.Is(err, io.EOF) {
		return header, end, errDamaged
	}
	return header, end, nil
}

// linesOf skips what an editor or a checkout adds: a byte order mark, CRLF, and blank lines.
func linesOf(file io.Reader) (next func() ([]byte, error)) {
	lines := bufio.NewScanner(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, 1<<16), maxLine)
	return func() ([]byte, error) {
		for lines.Scan() {
			if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 {
				return line, nil
			}
		}
		if err := lines.Err(); err != nil {
			return nil, err
		}
		return nil, io.EOF
	}
}
