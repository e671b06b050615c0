// Package geometry gives shapes the one text form that they have from every source.
package geometry

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twpayne/go-geom"
	"github.com/twpayne/go-geom/encoding/ewkb"
	"github.com/twpayne/go-geom/encoding/geojson"

	"github.com/jetcdc/jetcdc/schema"
)

var (
	errDamaged = errors.New("the geometry is damaged")
	errNoJSON  = errors.New("the geometry has no JSON form")
)

// GeoJSON turns WKB, or PostGIS's extended WKB, into GeoJSON with an srid, as Flink CDC does.
func GeoJSON(wkb []byte, srid uint32) ([]byte, error) {
	if rest, whole := skipShape(wkb, 0); !whole || len(rest) > 0 {
		return nil, errDamaged
	}
	shape, err := ewkb.Unmarshal(wkb)
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", errDamaged, err)
	}
	if shape.Layout() == geom.XYM {
		return nil, errNoJSON
	}
	encoded, err := geojson.Encode(shape)
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", errNoJSON, err)
	}
	return json.Marshal(struct {
		Coordinates *json.RawMessage `json:"coordinates,omitempty"`
		Geometries  *json.RawMessage `json:"geometries,omitempty"`
		Type        string           `json:"type"`
		SRID        uint32           `json:"srid"`
	}{encoded.Coordinates, encoded.Geometries, encoded.Type, srid})
}

// The flags in the kind of a shape in extended WKB.
const hasZ, hasM, hasSRID = 1 << 31, 1 << 30, 1 << 29

// SRID returns that of extended WKB, or 0 if it has none.
func SRID(wkb []byte) uint32 {
	if len(wkb) == 0 {
		return 0
	}
	in := wkbCursor{rest: wkb[1:], bigEndian: wkb[0] == 0}
	if in.number()&hasSRID == 0 {
		return 0
	}
	return uint32(in.number())
}

// skipShape returns what follows a shape, if all of it is there. The library allocates whatever a count asks for.
func skipShape(wkb []byte, depth int) (rest []byte, whole bool) {
	const point, line, polygon, collection = 1, 2, 3, 7
	if len(wkb) == 0 || depth > schema.MaxNesting {
		return nil, false
	}
	in := wkbCursor{rest: wkb[1:], bigEndian: wkb[0] == 0}
	code := in.number()
	pointSize := 16 + 8*(code/hasZ%2+code/hasM%2)
	if code&hasSRID != 0 {
		in.number()
	}
	switch kind := code % hasSRID; {
	case kind == point:
		in.skip(pointSize)
	case kind == line:
		in.skip(in.number() * pointSize)
	case kind == polygon:
		for rings := in.number(); rings > 0 && !in.short; rings-- {
			in.skip(in.number() * pointSize)
		}
	case kind > polygon && kind <= collection:
		for parts := in.number(); parts > 0 && !in.short; parts-- {
			in.rest, whole = skipShape(in.rest, depth+1)
			in.short = !whole
		}
	default:
		return nil, false
	}
	return in.rest, !in.short
}

type wkbCursor struct {
	rest             []byte
	bigEndian, short bool
}

func (in *wkbCursor) skip(size uint64) {
	if size > uint64(len(in.rest)) {
		in.rest, in.short = nil, true
		return
	}
	in.rest = in.rest[size:]
}

func (in *wkbCursor) number() uint64 {
	start := in.rest
	in.skip(4)
	switch {
	case in.short:
		return 0
	case in.bigEndian:
		return uint64(binary.BigEndian.Uint32(start))
	default:
		return uint64(binary.LittleEndian.Uint32(start))
	}
}
