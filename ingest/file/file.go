// Package file is a source that reads the JSON form of events, one a line.
package file

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc64"
	"log/slog"
	"os"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/schema/event"
	"github.com/jetcdc/jetcdc/schema/option"
)

const (
	cursorVersion = 1
	longestLine   = 1 << 30
)

// Source reads a file to its end. Each line is a transaction.
type Source struct{ path string }

// Options implements ingest.Source.
func (s *Source) Options() []option.Option {
	return []option.Option{
		option.Text(&s.path, "path", "", "The file of events, relative to the working directory.").Mandatory(),
		ingest.MetadataOption(new(bool)),
	}
}

// Identity implements ingest.Source. The file may move: it is known by the lines that were read from it.
func (s *Source) Identity() string { return "file" }

// Ends implements ingest.Source.
func (s *Source) Ends() bool { return true }

// cursor counts the lines read. Their checksum tells a file that has grown from one that was replaced.
type cursor struct {
	Lines    int    `msgpack:"lines"`
	Checksum uint64 `msgpack:"checksum"`
}

// Read implements ingest.Source. It parses the lines before the checkpoint again, for their schemas.
func (s *Source) Read(ctx context.Context, from ingest.Checkpoint, out ingest.Output) error {
	var resume, at cursor
	if from.Cursor != nil {
		if err := event.Unmarshal(from.Cursor, cursorVersion, &resume); err != nil {
			return fmt.Errorf("cannot read the checkpoint: %w", err)
		}
	}
	file, err := os.Open(s.path)
	if err != nil {
		return fmt.Errorf("%w; correct the source's path", err)
	}
	defer func() { _ = file.Close() }()

	lines := bufio.NewScanner(transform.NewReader(file, unicode.BOMOverride(encoding.Nop.NewDecoder())))
	lines.Buffer(nil, longestLine)
	reader, polynomial := event.NewJSONReader(), crc64.MakeTable(crc64.ECMA)
	replaced := fmt.Errorf("%s no longer starts with the %d lines that this pipeline has read; run jetcdc reset to read it from the start", s.path, resume.Lines)
	for ctx.Err() == nil && lines.Scan() {
		text := bytes.TrimSpace(lines.Bytes())
		at = cursor{Lines: at.Lines + 1, Checksum: crc64.Update(at.Checksum, polynomial, text)}
		if at.Lines == resume.Lines && at != resume {
			return replaced
		}
		if len(text) == 0 {
			continue
		}
		line, err := reader.Read(text)
		if err != nil {
			return fmt.Errorf("%s:%d: %w", s.path, at.Lines, err)
		}
		if at.Lines > resume.Lines {
			if err := s.put(line, at, out); err != nil {
				return err
			}
		}
	}
	switch err := lines.Err(); {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("%s:%d: the line is longer than 1 GiB; each line holds one event", s.path, at.Lines+1)
	case err != nil:
		return fmt.Errorf("%w; correct the source's path", err)
	case at.Lines < resume.Lines:
		return replaced
	case resume.Lines > 0 && at.Checksum == resume.Checksum:
		slog.Info("the file has no new lines; jetcdc reset makes the next run read it from the start", "path", s.path)
	}
	return out.CaughtUp()
}

func (s *Source) put(line event.Line, at cursor, out ingest.Output) error {
	encoded, err := event.Marshal(cursorVersion, &at)
	if err != nil {
		return err
	}
	if line.Row != nil {
		err = out.Rows(line.Table, event.AppendChange(nil, line.Table, line.Row), 1)
	} else {
		err = out.Change(line.Change)
	}
	if err != nil {
		return err
	}
	return out.Commit(ingest.Checkpoint{Position: fmt.Sprintf("%s:%d", s.path, at.Lines), Cursor: encoded})
}
