package expr

import (
	"time"

	"github.com/jetcdc/jetcdc/schema"
)

var clockFunctions = []*function{
	clockFunction("CURRENT_TIMESTAMP", instantType, schema.InstantValue, "The present instant."),
	{
		name: "NOW", signature: "()", returns: instantType.String(), description: "The same as `CURRENT_TIMESTAMP`.",
		volatile: true, build: readClock(instantType, schema.InstantValue),
	},
	clockFunction("LOCALTIMESTAMP", timestampType, schema.WallClockValue, "The date and time in the pipeline's zone."),
	clockFunction("CURRENT_DATE", dateType, schema.DateValue, "The date in the pipeline's zone."),
	clockFunction("LOCALTIME", schema.Type{Kind: schema.Time}, wholeSecondOfDay, "The time of day in the pipeline's zone."),
	clockFunction("CURRENT_TIME", schema.Type{Kind: schema.Time}, wholeSecondOfDay, "The same as `LOCALTIME`."),
}

func clockFunction(name string, t schema.Type, value func(time.Time) schema.Value, description string) *function {
	return &function{
		name: name, returns: t.String(), description: description,
		syntax: bareSyntax, volatile: true, build: readClock(t, value),
	}
}

func readClock(t schema.Type, value func(time.Time) schema.Value) builder {
	return func(c *call) (operand, error) {
		return operand{typ: t, notNull: true, eval: func(env *Env) schema.Value {
			return value(env.clock().Truncate(time.Millisecond).In(c.zone))
		}}, nil
	}
}

func wholeSecondOfDay(at time.Time) schema.Value { return timeOfDay(at.Truncate(time.Second)) }
