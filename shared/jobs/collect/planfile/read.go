package planfile

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"os"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"sexton/shared/jobs/collect"
)

// maxLine is far above a header with the most hubs that can be configured.
const maxLine = 1 << 20

var (
	errNoPlan  = &Error{"is not a plan; `sexton collect plan --out FILE` writes one"}
	errDamaged = &Error{"was cut short or edited; make a new plan"}
)

// File is a plan that was found whole.
type File struct {
	Header
	// Blobs and Bytes sum its orphans.
	Blobs, Bytes int64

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
	f.Header = Header{Hub: header.Hub, Recent: header.Recent, Plan: collect.Plan{
		Account: header.Account, Container: header.Container, Hubs: header.Hubs, Made: header.Made, Horizon: header.Horizon,
		Margin: collect.Margin{Grace: duration(header.Grace), SignalDelay: duration(header.SignalDelay)},
	}}
	f.Stated = collect.Statement{Retention: collect.DefaultRetention, RetiredHubs: header.RetiredHubs}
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

// Entries reads the orphans. It ends with an error if the file has changed since Open.
func (f *File) Entries() iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		wanted := true
		_, end, err := read(f.path, func(line []byte) bool {
			var entry Entry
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
			yield(Entry{}, err)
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
