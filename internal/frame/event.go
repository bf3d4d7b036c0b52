package frame

import (
	"bytes"
	"slices"
	"strings"
)

// EventData returns the data of one whole server-sent event.
func EventData(event []byte) (data []byte) {
	for event = bytes.TrimPrefix(event, []byte("\ufeff")); len(event) > 0; {
		end := lineLength(event, 4096)
		for next := end; next < len(event) && event[next] != '\n' && event[next] != '\r'; end = next {
			next += lineLength(event[next:], 4096)
		}
		if line, isData := bytes.CutPrefix(event[:end], []byte("data:")); isData && data == nil {
			data = slices.Clip(line)
		} else if isData {
			data = append(append(data, '\n'), line...)
		}
		event = event[min(end+1, len(event)):]
	}
	return data
}

// Event returns a server-sent event that has JSON as its one data line.
func Event(json string) []byte { return []byte("data: " + OneLine(json) + "\n\n") }

// OneLine replaces the line breaks in JSON, where they are only ever white space. Some clients cannot join data lines.
var OneLine = strings.NewReplacer("\n", " ", "\r", " ").Replace

// WithData returns a whole server-sent event with other data. It keeps its name and id, and loses its comments.
func WithData(event []byte, data string) (changed []byte) {
	for line := range bytes.FieldsFuncSeq(event, func(c rune) bool { return c == '\n' || c == '\r' }) {
		if bytes.HasPrefix(line, []byte("event:")) || bytes.HasPrefix(line, []byte("id:")) {
			changed = append(append(changed, line...), '\n')
		}
	}
	return append(changed, Event(data)...)
}
