package evidence

// textEdge is how much of each end of a text package classify reads.
const textEdge = 16 << 10

// clippedLines joins lines, and drops as it goes the middle that no rule would read.
type clippedLines struct {
	// only is the text so far, for as long as that is one short piece. Most are, and so need no copy.
	only    string
	kept    []byte
	started bool
}

// add appends a line, as "label: text" unless label is empty.
func (l *clippedLines) add(label, text string) {
	if l.started {
		l.write("\n")
	}
	l.started = true
	if label != "" {
		l.write(label)
		l.write(": ")
	}
	l.write(text)
}

// write keeps more than 2*textEdge bytes once it has dropped any. Package classify then
// still cuts out the middle, so no rule matches across the gap.
func (l *clippedLines) write(text string) {
	const limit = 3 * textEdge
	if l.kept == nil {
		if l.only == "" && len(text) <= limit {
			l.only = text
			return
		}
		l.kept = append([]byte{}, l.only...)
		l.only = ""
	}
	for text != "" {
		if len(l.kept) == limit {
			l.kept = append(l.kept[:textEdge], l.kept[limit-textEdge:]...)
		}
		n := min(len(text), limit-len(l.kept))
		l.kept = append(l.kept, text[:n]...)
		text = text[n:]
	}
}

func (l *clippedLines) String() string { return l.only + string(l.kept) }
