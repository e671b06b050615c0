package postgres

import (
	"github.com/jetcdc/jetcdc/ingest/tablecopy"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// decodeRow takes the values of a query for all columns.
func (l *layout) decodeRow(values [][]byte, row []schema.Value, infinities *int64) (err error) {
	for i, text := range values {
		row[i] = schema.Null
		if text == nil {
			continue
		}
		if row[i], err = l.decode(i, text, infinities); err != nil {
			return err
		}
	}
	return nil
}

// scanner turns the rows of such a query into pieces.
type scanner struct {
	*layout
	mostRows int
	take     func(tablecopy.Piece) error

	row   []schema.Value
	piece tablecopy.Piece
	// lastKey has the key of the piece's last row.
	lastKey [][]byte
}

func (s *scanner) add(values [][]byte) error {
	if s.row == nil {
		s.row = make([]schema.Value, len(s.Columns))
		s.lastKey = make([][]byte, len(s.key))
	}
	if err := s.decodeRow(values, s.row, &s.piece.ZeroDates); err != nil {
		return err
	}
	s.piece.Changes = event.AppendChange(s.piece.Changes, s.table, &event.Change{After: s.row})
	s.piece.Count++
	for n, i := range s.key {
		s.lastKey[n] = append(s.lastKey[n][:0], values[i]...)
	}
	if s.piece.Count < s.mostRows && len(s.piece.Changes) < pieceSize {
		return nil
	}
	return s.flush()
}

func (s *scanner) flush() error {
	piece := s.piece
	if piece.Count == 0 {
		return nil
	}
	for _, text := range s.lastKey {
		piece.LastKey = append(piece.LastKey, string(text))
	}
	s.piece = tablecopy.Piece{Changes: make([]byte, 0, min(len(piece.Changes), pieceSize)+pieceSize/16)}
	return s.take(piece)
}
