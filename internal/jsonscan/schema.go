package jsonscan

import (
	"strings"
	"unicode"
)

// Mark identifies a path in a document. The zero Mark is never reported.
type Mark uint8

// Schema is the set of paths that a Scanner reports.
type Schema struct {
	mark    Mark
	members []member
	element *Schema
	other   *Schema
	// lengths has bit n set if a member's name is n bytes long, so that most
	// other names are ruled out without a comparison.
	lengths uint64
}

type member struct {
	name  string
	value *Schema
}

// Add marks the value at a path, as [Schema.At] reads it.
func (s *Schema) Add(path string, mark Mark) { s.At(path).mark = mark }

// IsMarked reports whether the value itself has a mark.
func (s *Schema) IsMarked() bool { return s.mark != 0 }

// At returns the schema of the value at a dotted path. The empty path is s
// itself, and "#" is every element of an array.
func (s *Schema) At(path string) *Schema {
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' }) {
		if name != "#" {
			s = s.Key(name)
			continue
		}
		if s.element == nil {
			s.element = new(Schema)
		}
		s = s.element
	}
	return s
}

// AddOthers marks every member that has no schema of its own. Call it last.
func (s *Schema) AddOthers(mark Mark) { s.other = &Schema{mark: mark} }

// Key returns the schema of a member. A lowerCamelCase name also matches its
// snake_case form, as in ProtoJSON, and any letter case, as in encoding/json.
func (s *Schema) Key(name string) *Schema {
	if known := s.lookup([]byte(name)); known != nil {
		return known
	}
	value := new(Schema)
	s.addMember(name, value)
	if snake := SnakeCase(name); snake != name {
		s.addMember(snake, value)
	}
	return value
}

func (s *Schema) addMember(name string, value *Schema) {
	s.members = append(s.members, member{name, value})
	s.lengths |= 1 << len(name)
}

func (s *Schema) lookup(name []byte) *Schema {
	if s.lengths>>len(name)&1 == 0 {
		return s.other
	}
	for _, m := range s.members {
		if len(m.name) == len(name) && m.name[0]|0x20 == name[0]|0x20 &&
			(m.name == string(name) || strings.EqualFold(m.name, string(name))) {
			return m.value
		}
	}
	return s.other
}

// SnakeCase returns the other form in which ProtoJSON takes a lowerCamelCase name.
func SnakeCase(name string) string {
	var snake strings.Builder
	for _, r := range name {
		if unicode.IsUpper(r) {
			snake.WriteByte('_')
		}
		snake.WriteRune(unicode.ToLower(r))
	}
	return snake.String()
}
