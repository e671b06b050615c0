package mysqlddl

import (
	"reflect"
	"testing"
)

func TestCascadingKeys(t *testing.T) {
	s := Parse("CREATE TABLE `child` (`a` int COMMENT 'ON DELETE CASCADE', `b` timestamp ON UPDATE CURRENT_TIMESTAMP,\n"+
		"CONSTRAINT `strict` FOREIGN KEY (`a`) REFERENCES `parent` (`id`) ON DELETE RESTRICT,\n"+
		"CONSTRAINT `near` FOREIGN KEY (`a`) REFERENCES `parent` (`id`) ON UPDATE SET NULL,\n"+
		"CONSTRAINT `far` FOREIGN KEY (`a`, `b`) REFERENCES `other`.`pa.rent` (`x`, `y`) ON DELETE CASCADE ON UPDATE NO ACTION)", "shop", 0)
	want := []ForeignKey{
		{Name: "near", Parent: Name{"shop", "parent"}, Columns: []string{"a"}, Referenced: []string{"id"}, OnUpdate: "SET NULL"},
		{Name: "far", Parent: Name{"other", "pa.rent"}, Columns: []string{"a", "b"}, Referenced: []string{"x", "y"}, OnDelete: "CASCADE"},
	}
	if got := s.CascadingKeys(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if plain := Parse("ALTER TABLE t ADD b TIMESTAMP ON UPDATE NOW() COMMENT 'ON DELETE CASCADE'", "shop", 0); plain.AddsCascade() || !s.AddsCascade() {
		t.Error("a cascade is found where there is none, or the reverse")
	}
}
