package reply

import "bytes"

// idRemover takes the id lines out of a later run's server-sent events. That run numbers
// them from the start again, and may put its own task id in them. The zero value stands at the start of a line.
type idRemover struct {
	state lineState
	// matched is how much of idField the line has begun with. Those bytes are held back.
	matched int
}

type lineState uint8

const (
	atLineStart lineState = iota
	inOtherLine
	inIDLine
	// afterIDLineCR drops the LF that may follow.
	afterIDLineCR
)

const idField = "id:"

// remove returns the next bytes of the stream without their id lines.
func (f *idRemover) remove(p []byte) []byte {
	out := make([]byte, 0, len(p)+len(idField))
	for len(p) > 0 {
		switch {
		case f.state == afterIDLineCR:
			f.state = atLineStart
			p = bytes.TrimPrefix(p, []byte("\n"))
		case f.state != atLineStart:
			end := bytes.IndexAny(p, "\r\n") + 1
			line := p
			if end > 0 {
				line = p[:end]
			}
			p = p[len(line):]
			if f.state == inOtherLine {
				out = append(out, line...)
			}
			if end > 0 && f.state == inIDLine && line[end-1] == '\r' {
				f.state = afterIDLineCR
			} else if end > 0 {
				f.state = atLineStart
			}
		case p[0] == idField[f.matched]:
			f.matched++
			p = p[1:]
			if f.matched == len(idField) {
				f.state = inIDLine
				f.matched = 0
			}
		default:
			out = append(out, idField[:f.matched]...)
			f.state = inOtherLine
			f.matched = 0
		}
	}
	return out
}
