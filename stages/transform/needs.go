package transform

import (
	"slices"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/stages/transform/expr"
)

// Needs says what the rules ask of a table whose schema is not known yet.
func (rs *Rules) Needs(id schema.ID) ingest.Needs {
	rule := rs.ruleFor(id)
	if rule == nil {
		return ingest.Needs{}
	}
	needs := ingest.Needs{
		SetsKey: rule.primaryKey != nil, SoftDelete: slices.Contains(rule.converters, softDelete), AnyCase: slices.Contains(rule.converters, lowerCase),
		Check: func(table *schema.Table) error {
			_, err := rs.compile(rule, table)
			return err
		},
	}
	for _, name := range rule.primaryKey {
		inputs, forwarded := rule.inputsOf(name)
		if needs.KeyInputs = append(needs.KeyInputs, inputs...); forwarded {
			needs.Key = append(needs.Key, inputs...)
		}
	}
	outputs := slices.Clone(rule.primaryKey)
	if rule.filter != nil {
		outputs = append(outputs, rule.filter.Columns()...)
	}
	for _, key := range rule.partitionKeys {
		outputs = append(outputs, splitPartitionKey(key)[2])
	}
	for _, name := range outputs {
		inputs, _ := rule.inputsOf(name)
		needs.Named = append(needs.Named, inputs...)
	}
	for _, item := range rule.projection {
		if !item.Star {
			needs.Named = append(needs.Named, item.Expression.Columns()...)
		}
	}
	return needs
}

// inputsOf returns the source columns that an output is made of, and whether it is just one of them.
func (r *Rule) inputsOf(output string) (inputs []string, forwarded bool) {
	i := slices.IndexFunc(r.projection, func(item expr.Item) bool { return item.Alias == output })
	if i < 0 {
		return []string{output}, true
	}
	_, forwarded = r.projection[i].Expression.Column()
	return slices.DeleteFunc(slices.Clone(r.projection[i].Expression.Columns()), func(name string) bool {
		return slices.Contains(metadataNames[:], name)
	}), forwarded
}
