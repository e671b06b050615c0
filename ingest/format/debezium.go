package format

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/go-faster/jx"

	"github.com/jetcdc/jetcdc/schema"
)

// envelope is a Debezium message.
type envelope struct {
	before, after               []cell
	op, wrapper, connector      []byte
	database, namespace, table  []byte
	hasTime, hasOthers, isAside bool
}

func (p *parser) parseDebezium(record *Record) error {
	if len(record.Value) == 0 || string(record.Value) == "null" {
		return nil // a tombstone, as some producers write it
	}
	var e envelope
	err := p.document(record.Value, func() error { return p.readEnvelope(&e, true) })
	if !p.fullID {
		p.upstreamSchema, e.namespace = e.namespace, nil
	}
	if len(e.table) > 0 {
		err = errors.Join(err, p.setID(e.database, e.namespace, e.table))
	}
	switch {
	case err != nil:
		return err
	case e.op == nil && e.before == nil && e.after == nil && (e.isAside || e.hasTime && !e.hasOthers), string(e.op) == "m":
		return nil
	case e.op == nil:
		return errors.New(`it has no "op", so it is not debezium-json; check value.format`)
	case len(e.table) == 0:
		return errors.New(`it has no "source" with a "table"`)
	case string(e.op) == "t":
		p.loss = schema.TruncateTable
		return nil
	}
	if e.wrapper != nil {
		if err := p.declare(e.wrapper, parseConnectEnvelope, p.valuePrefix, e.before, e.after); err != nil {
			return err
		}
	}
	return p.addDebeziumChange(record, &e)
}

func (p *parser) addDebeziumChange(record *Record, e *envelope) (err error) {
	var change rowChange
	switch string(e.op) {
	case "r":
		change.after, p.time = e.after, 0
	case "c":
		change.after = e.after
	case "u":
		change = rowChange{before: e.before, after: e.after, isUpdate: true}
	case "d":
		if change.before = e.before; change.before == nil {
			change.before, err = p.parseKey(record, p.valuePrefix)
		}
		if err != nil || change.before == nil {
			return errors.New(`it is a delete with neither "before" nor a JSON key, so its row is unknown`)
		}
		if change.padded = string(e.connector) == "postgresql" && p.replicaIdentity != fullIdentity; change.padded {
			change.logged, _ = p.parseKey(record, "") // a key of another format tells nothing
		}
	default:
		return fmt.Errorf(`its "op" is %s, not c, r, u, d or t`, schema.Excerpt(string(e.op)))
	}
	if change.after == nil && string(e.op) != "d" {
		return fmt.Errorf(`its "op" is %q, but it has no "after"`, e.op)
	}
	if i := slices.IndexFunc(change.after, isUnavailable); i >= 0 {
		return fmt.Errorf("the producer has left the value of %s out; give the table REPLICA IDENTITY FULL, or have Debezium reselect the column",
			schema.Quote(string(change.after[i].name)))
	}
	change.before = slices.DeleteFunc(change.before, isUnavailable)
	p.changes = append(p.changes, change)
	return nil
}

func (p *parser) readEnvelope(e *envelope, outer bool) error {
	return p.members("payload", func(name []byte) (err error) {
		switch string(name) {
		case "before":
			e.before, err = p.row("before", p.valuePrefix)
		case "after":
			e.after, err = p.row("after", p.valuePrefix)
		case "op":
			e.op, err = p.text("op")
		case "source":
			err = p.readSource(e)
		case "schema":
			e.wrapper, err = p.raw()
		case "payload":
			if !outer {
				return errors.New(`its "payload" holds another`)
			}
			e.isAside = e.isAside || p.decoder.Next() == jx.Null // a wrapped tombstone
			err = p.readEnvelope(e, false)
		case "ts_ms", "ts_us", "ts_ns":
			e.hasTime, err = true, p.skip() // which is all that a heartbeat has
		case "status":
			var status []byte
			status, err = p.raw()
			e.hasOthers, e.isAside = true, e.isAside || bytes.Equal(status, []byte(`"BEGIN"`)) || bytes.Equal(status, []byte(`"END"`))
		case "ddl", "tableChanges":
			e.isAside, err = true, p.skip()
		default:
			e.hasOthers, err = true, p.skip()
		}
		return err
	})
}

func (p *parser) readSource(e *envelope) error {
	return p.members("source", func(name []byte) (err error) {
		switch string(name) {
		case "connector":
			e.connector, err = p.text("connector")
		case "db":
			e.database, err = p.text("db")
		case "schema":
			e.namespace, err = p.text("schema")
		case "table":
			e.table, err = p.text("table")
		case "ts_ms":
			err = p.readTime()
		default:
			err = p.skip()
		}
		return err
	})
}
