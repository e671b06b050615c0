package iceberg

import (
	"encoding/hex"
	"fmt"
	"math"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/jetcdc/jetcdc/schema"
)

// exactInJSON bounds the integers that the library reads back unchanged from a schema.
const exactInJSON = 1 << 53

// defaultOf spells a value as a field's default in the table's metadata, or returns nil if readers would not all
// get it back.
func defaultOf(stored schema.Type, v schema.Value) any {
	switch kind := stored.Kind; {
	case kind == schema.Boolean:
		return v.Bool()
	case kind.IsInteger() && -exactInJSON < v.Int() && v.Int() < exactInJSON:
		return float64(v.Int())
	case kind.IsFloating() && !math.IsNaN(v.Float()) && !math.IsInf(v.Float(), 0):
		return v.Float()
	case kind.IsText(), kind == schema.Decimal, kind == schema.Date:
		return schema.Format(stored, v)
	case kind == schema.Time:
		return time.Unix(0, v.Int()).UTC().Format("15:04:05.000000")
	case kind == schema.Timestamp:
		return v.Time().Format("2006-01-02T15:04:05.000000")
	case kind == schema.TimestampLTZ:
		return v.Time().UTC().Format("2006-01-02T15:04:05.000000-07:00")
	default:
		return nil
	}
}

// initialValue is what a field reads in the files from before it was added.
func initialValue(field iceberg.NestedField) (schema.Value, error) {
	if field.InitialDefault == nil {
		return schema.Null, nil
	}
	stored, err := valueType(field.Type)
	if err != nil {
		return schema.Null, err
	}
	switch value := field.InitialDefault.(type) {
	case bool:
		return schema.BoolValue(value), nil
	case float64:
		switch {
		case stored.Kind == schema.Float:
			return schema.FloatValue(float64(float32(value))), nil
		case stored.Kind == schema.Double:
			return schema.FloatValue(value), nil
		case stored.Kind.IsInteger() && math.Abs(value) < exactInJSON:
			return schema.IntValue(int64(value)), nil
		}
	case string:
		if !stored.Kind.IsBinary() {
			return schema.Parse(stored, value)
		}
		if data, err := hex.DecodeString(value); err == nil {
			return schema.BytesValue(data), nil
		}
	}
	return schema.Null, fmt.Errorf("jetcdc cannot read the default of column %s; rewrite the table's files with the engine that added it", schema.Quote(field.Name))
}
