package iceberg

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"

	"github.com/jetcdc/jetcdc/schema"
)

// partition is one partition of one of a table's specs.
type partition struct {
	specID int
	// values are by the id of the partition field.
	values map[int]any
	// key is equal for equal partitions.
	key string
}

func newPartition(spec iceberg.PartitionSpec, values map[int]any) *partition {
	key := strconv.AppendInt(nil, int64(spec.ID()), 10)
	for _, field := range spec.Fields() {
		key = appendPartitionValue(key, values[field.FieldID])
	}
	return &partition{specID: spec.ID(), values: values, key: string(key)}
}

// appendPartitionValue spells a value alike whether it was computed or read, and before or after a promotion.
func appendPartitionValue(key []byte, value any) []byte {
	key = append(key, '/')
	switch value := value.(type) {
	case nil:
		return key
	case string:
		return append(append(strconv.AppendInt(key, int64(len(value)), 10), ':'), value...)
	case iceberg.DecimalLiteral:
		return fmt.Appendf(key, "%d,%d", value.Val.HighBits(), value.Val.LowBits())
	case iceberg.Decimal:
		return fmt.Appendf(key, "%d,%d", value.Val.HighBits(), value.Val.LowBits())
	}
	if number := reflect.ValueOf(value); number.CanInt() {
		return strconv.AppendInt(key, number.Int(), 10)
	}
	return fmt.Append(key, value)
}

// partitioner finds the partition of a row.
type partitioner struct {
	spec   iceberg.PartitionSpec
	fields []partitionField
	key    []byte
}

type partitionField struct {
	id, column int
	source     iceberg.Type
	transform  iceberg.Transform
}

func newPartitioner(spec iceberg.PartitionSpec, layout *iceberg.Schema) (*partitioner, error) {
	p := &partitioner{spec: spec}
	for _, field := range spec.Fields() {
		column := slices.Index(idsOf(layout.Fields()), field.SourceID())
		_, void := field.Transform.(iceberg.VoidTransform)
		_, unknown := field.Transform.(iceberg.UnknownTransform)
		switch {
		case void:
			p.fields = append(p.fields, partitionField{id: field.FieldID, column: -1})
		case column < 0 || unknown:
			return nil, fmt.Errorf("jetcdc cannot compute the partition field %s, which is nested or has an unknown transform; remove that field with another engine", schema.Quote(field.Name))
		default:
			p.fields = append(p.fields, partitionField{field.FieldID, column, layout.Field(column).Type, field.Transform})
		}
	}
	return p, checkDecimals(spec, layout)
}

// checkDecimals refuses a spec whose manifests the library cannot write: it gives every decimal the same name in Avro.
func checkDecimals(spec iceberg.PartitionSpec, layout *iceberg.Schema) error {
	var names []string
	for _, field := range spec.PartitionType(layout).Fields() {
		if _, isDecimal := field.Type.(iceberg.DecimalType); isDecimal {
			names = append(names, schema.Quote(field.Name))
		}
	}
	if len(names) > 1 {
		return fmt.Errorf("the partitions %s are decimals, of which jetcdc can write only one; partition by bucket[N] of the others, or cast them to STRING in a transform rule", strings.Join(names, " and "))
	}
	return nil
}

// keyOf is the key of a row's partition. It is valid until the next call.
func (p *partitioner) keyOf(row []schema.Value) []byte {
	p.key = strconv.AppendInt(p.key[:0], int64(p.spec.ID()), 10)
	for i := range p.fields {
		p.key = appendPartitionValue(p.key, p.fields[i].value(row))
	}
	return p.key
}

func (p *partitioner) partitionOf(row []schema.Value) *partition {
	values := map[int]any{}
	for _, field := range p.fields {
		// Text shares the memory of its batch.
		switch value := field.value(row).(type) {
		case string:
			values[field.id] = strings.Clone(value)
		case []byte:
			values[field.id] = append([]byte{}, value...)
		default:
			values[field.id] = value
		}
	}
	return newPartition(p.spec, values)
}

func (f *partitionField) value(row []schema.Value) any {
	if f.column < 0 || row[f.column].IsNull() {
		return nil
	}
	return f.transform.Apply(iceberg.Optional[iceberg.Literal]{Valid: true, Val: literal(f.source, row[f.column])}).Val.Any()
}

func literal(t iceberg.Type, v schema.Value) iceberg.Literal {
	switch t := t.(type) {
	case iceberg.BooleanType:
		return iceberg.BoolLiteral(v.Bool())
	case iceberg.Int32Type:
		return iceberg.Int32Literal(v.Int())
	case iceberg.Int64Type:
		return iceberg.Int64Literal(v.Int())
	case iceberg.Float32Type:
		return iceberg.Float32Literal(v.Float())
	case iceberg.Float64Type:
		return iceberg.Float64Literal(v.Float())
	case iceberg.DecimalType:
		return iceberg.DecimalLiteral{Val: decimal128.New(v.Int128()), Scale: t.Scale()}
	case iceberg.DateType:
		return iceberg.DateLiteral(v.Int())
	case iceberg.TimeType:
		return iceberg.TimeLiteral(v.Int() / 1e3)
	case iceberg.TimestampType, iceberg.TimestampTzType:
		return iceberg.TimestampLiteral(v.Time().UnixMicro())
	case iceberg.BinaryType:
		return iceberg.BinaryLiteral(v.Bytes())
	default:
		return iceberg.StringLiteral(v.Text())
	}
}

// newSpec reads partition keys such as region, day(at) or bucket[16](id).
func newSpec(keys []string, layout *iceberg.Schema) (iceberg.PartitionSpec, error) {
	var names []string
	for _, field := range layout.Fields() {
		names = append(names, field.Name)
	}
	var options []iceberg.PartitionOption
	taken := slices.Clone(names)
	for _, key := range keys {
		spelling, column := schema.SplitPartitionKey(key)
		name, transform := column, iceberg.Transform(iceberg.IdentityTransform{})
		if spelling != "" {
			var err error
			transform, err = iceberg.ParseTransform(spelling)
			if _, unknown := transform.(iceberg.UnknownTransform); err != nil || unknown {
				return iceberg.PartitionSpec{}, fmt.Errorf("the partition key %s needs a number from 1 to 2147483647; correct it", key)
			}
			kind, _, _ := strings.Cut(spelling, "[")
			name += "_" + strings.TrimSuffix(kind, "ate")
			for slices.Contains(taken, name) {
				name += "_"
			}
			taken = append(taken, name)
		}
		i := slices.Index(names, column)
		if i < 0 {
			return iceberg.PartitionSpec{}, fmt.Errorf("the partition key %s must name a column of the sink table%s", key, schema.Suggest(column, names))
		}
		source := layout.Field(i)
		if stored, _ := valueType(source.Type); !transform.CanTransform(source.Type) || stored.Kind.IsFloating() {
			return iceberg.PartitionSpec{}, fmt.Errorf("the partition key %s does not apply to a column of type %s; choose another, or cast the column in a transform rule", key, stored)
		}
		options = append(options, iceberg.AddPartitionFieldBySourceID(source.ID, name, transform, layout, nil))
	}
	spec, err := iceberg.NewPartitionSpecOpts(options...)
	if err != nil {
		return spec, fmt.Errorf("the partition keys %s do not go together: %w; correct them", strings.Join(keys, ", "), err)
	}
	return spec, checkDecimals(spec, layout)
}

func specText(spec iceberg.PartitionSpec, layout *iceberg.Schema) string {
	return "(" + strings.Join(specKeys(spec, layout), ", ") + ")"
}

// specKeys spells a spec as partition keys.
func specKeys(spec iceberg.PartitionSpec, layout *iceberg.Schema) (keys []string) {
	for _, field := range spec.Fields() {
		switch column, _ := layout.FindColumnName(field.SourceID()); field.Transform.(type) {
		case iceberg.VoidTransform:
		case iceberg.IdentityTransform:
			keys = append(keys, column)
		default:
			keys = append(keys, fmt.Sprintf("%s(%s)", field.Transform, column))
		}
	}
	return keys
}

func sourceIDs(spec iceberg.PartitionSpec) (ids []int) {
	for _, field := range spec.Fields() {
		if _, void := field.Transform.(iceberg.VoidTransform); !void {
			ids = append(ids, field.SourceID())
		}
	}
	return ids
}
