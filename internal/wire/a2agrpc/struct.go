package a2agrpc

import (
	"math"

	"github.com/tidwall/gjson"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
)

// Field numbers of a map entry, and of google.protobuf.Struct, ListValue and Value.
const (
	mapKey, mapValue         = 1, 2
	structFields, listValues = 1, 1

	valueNull, valueNumber, valueString, valueBool, valueStruct, valueList = 1, 2, 3, 4, 5, 6
)

// structField returns the member of a Struct that has this key. In a map, the last entry wins.
func structField(object protoedit.Message, key string) protoedit.Field {
	var value protoedit.Message
	for entry := range object.Each(structFields) {
		if string(entry.Get(mapKey)) == key {
			value = entry.Get(mapValue)
		}
	}
	return valueKind(value)
}

// valueKind returns the field that a Value has set, or the zero field.
func valueKind(value protoedit.Message) (kind protoedit.Field) {
	for f := range value.Fields {
		if f.Number <= valueList {
			kind = f
		}
	}
	return kind
}

// scalar returns a Value's number or string, as JSON would have it.
func scalar(kind protoedit.Field) gjson.Result {
	switch number := math.Float64frombits(kind.Fixed64); {
	case kind.Number == valueString:
		return gjson.Result{Type: gjson.String, Str: string(kind.Value)}
	case kind.Number == valueNumber && !math.IsNaN(number) && !math.IsInf(number, 0):
		return gjson.Result{Type: gjson.Number, Num: number}
	}
	return gjson.Result{}
}

// classKeyIsTaken reports whether setting the class in a Struct would replace
// a string, or any other value that is neither null nor empty.
func classKeyIsTaken(object protoedit.Message) bool {
	switch kind := structField(object, classify.Key); kind.Number {
	case 0, valueNull:
		return false
	case valueStruct, valueList:
		return len(kind.Value) > 0
	}
	return true
}

// withStructField sets a string in a Struct.
func withStructField(object protoedit.Message, key, value string) protoedit.Message {
	encoded := protoedit.Message(nil).WithString(valueString, value)
	return object.With(structFields, protoedit.Message(nil).WithString(mapKey, key).With(mapValue, encoded))
}
