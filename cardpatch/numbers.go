package cardpatch

import (
	"math"
	"strconv"
	"strings"

	"github.com/gowebpki/jcs"

	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// indexNumbers replaces each number in valid JSON with its index in spellings, which has it as it was written.
func indexNumbers(text []byte) (indexed []byte, spellings []string) {
	done := 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			i += jsonscan.TextLength(text[i+1:]) + 1
		case c == '-', c >= '0' && c <= '9':
			indexed = strconv.AppendInt(append(indexed, text[done:i]...), int64(len(spellings)), 10)
			for done = i; done < len(text) && strings.IndexByte("+-.0123456789Ee", text[done]) >= 0; {
				done++
			}
			spellings = append(spellings, string(text[i:done]))
			i = done - 1
		}
	}
	if spellings == nil {
		return text, nil
	}
	return append(indexed, text[done:]...), spellings
}

// spell returns a JSON number as the form's SDK writes it. RFC 8785 has accepted it, so it is a finite float64.
func (f form) spell(number string) string {
	value, _ := strconv.ParseFloat(number, 64)
	switch size := math.Abs(value); {
	case !f.python:
		spelled, _ := jcs.NumberToJSON(value)
		return spelled
	case !f.floats && !strings.ContainsAny(number, ".Ee"):
		return number
	case size >= 1e16, size < 1e-4 && size != 0:
		return strconv.FormatFloat(value, 'e', -1, 64)
	case value == math.Trunc(value):
		return strconv.FormatFloat(value, 'f', 1, 64)
	}
	return strconv.FormatFloat(value, 'f', -1, 64)
}
