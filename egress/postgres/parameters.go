package postgres

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
)

// parameters are those of a statement. No row's value is ever part of a statement's text.
type parameters struct {
	values  [][]byte
	formats []int16
}

// given returns the expression for a cell of the rows that overRows sends.
func given(at int) string { return fmt.Sprintf("v.c%d", at) }

// overRows runs a statement over rows of one width, in as many parts as that takes. statement gets a FROM item
// whose columns are text.
func (c *connection) overRows(ctx context.Context, rows []row, statement func(from string) string, visit visitor) error {
	if len(rows) == 0 {
		return nil
	}
	width := len(rows[0].cells())
	names := make([]string, width)
	for i := range names {
		names[i] = fmt.Sprint("c", i)
	}
	bind, partRows := bindAsArrays, len(rows)
	if c.sink.isHologres() {
		const mostParameters = 30_000
		bind, partRows = bindAsValues, mostParameters/width
	}
	for part := range slices.Chunk(rows, partRows) {
		source, bound := bind(part, width)
		if err := c.each(ctx, statement(fmt.Sprintf("%s AS v (%s)", source, list(names))), bound, visit); err != nil {
			return err
		}
	}
	return nil
}

// bindAsArrays sends an array of text for each column, so that a value which is an array itself is not flattened.
func bindAsArrays(rows []row, width int) (source string, bound parameters) {
	const dimensions, hasNulls, firstIndex = 1, 1, 1
	var header []byte
	for _, field := range []uint32{dimensions, hasNulls, pgtype.TextOID, uint32(len(rows)), firstIndex} {
		header = binary.BigEndian.AppendUint32(header, field)
	}
	bound.formats = []int16{pgtype.BinaryFormatCode}
	var calls []string
	for i := range width {
		bound.values = append(bound.values, slices.Clone(header))
		calls = append(calls, fmt.Sprintf("unnest($%d::text[])", i+1))
	}
	for _, rest := range rows {
		for i := range width {
			var cell []byte
			cell, rest = rest.cut()
			bound.values[i] = row(bound.values[i]).add(cell)
		}
	}
	return "ROWS FROM (" + list(calls) + ")", bound
}

func bindAsValues(rows []row, width int) (source string, bound parameters) {
	tuples, places := make([]string, len(rows)), make([]string, width)
	for i, r := range rows {
		for j := range places {
			places[j] = fmt.Sprintf("$%d::text", len(bound.values)+j+1)
		}
		tuples[i] = "(" + list(places) + ")"
		bound.values = append(bound.values, r.cells()...)
	}
	return "(VALUES " + strings.Join(tuples, ",") + ")", bound
}
