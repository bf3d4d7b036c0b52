package hidden

import (
	"slices"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
	"github.com/a2a-failure/caddy-a2a-failure/internal/sent"
	"github.com/a2a-failure/caddy-a2a-failure/internal/view"
)

const (
	// maxText is how much of a task's output is kept, for the operator's rules.
	maxText   = 16 << 10
	maxPieces = 64
	// maxMetadata is how much of a task's metadata is kept from one event to the next.
	maxMetadata = 16 << 10
)

// output is what the agent has produced, as far as a task or its events have shown. It takes bounded memory.
type output struct {
	// wasSent, unless nil, reports whether the request had a text. A reply has no history to tell that, nor have some tasks.
	wasSent func(text string) bool
	// watchesErrors asks for addedError, which costs a look at each text.
	watchesErrors bool

	judge    *Judge
	response *a2a.Response

	// pieces are its artifacts and messages, progress aside.
	pieces []piece
	size   int
	// isLong says that there was more than pieces has, and hasData that some part was no text.
	isLong, hasData bool
	// hasArtifacts says that there has been one, and hadEarlierTurn that output of an earlier turn has been left out.
	hasArtifacts, hadEarlierTurn bool
	// data has the answer's data parts as JSON, if a rule may want them. hasOtherData says that there were further parts which are no text.
	data         []string
	hasOtherData bool
	// sent is nil until the caller is known to have sent something that an answer may repeat.
	sent *sent.Words

	// addedOutput says that the latest task or event had any, and addedError that one of its texts was by itself an error.
	addedOutput, addedError bool

	stop             stop
	status, metadata string
	// hasMetadata says that the agent keeps some on its task, where it may add what no event has.
	hasMetadata bool
	// chunks, unless nil, reads the events that only append text to the artifact with the id chunksID.
	chunks   a2a.ChunkReader
	chunksID string
}

type piece struct {
	// artifactID is empty for a message.
	artifactID string
	isArtifact bool
	// content is only ever appended to or replaced, so a view of it stays valid.
	content []byte
}

func (p piece) text() string { return view.String(p.content) }

// addChunk notes an event that only appends text to an artifact, without its tree. It reports false for any other event.
func (o *output) addChunk(event []byte) (isChunk bool) {
	if o.chunks == nil || o.stop.kind == filtered || o.chunks.ReadChunk(event) == nil {
		return false
	}
	o.addedError = false
	o.addedOutput = o.isLong
	if !o.isLong {
		o.addArtifact(o.chunksID, a2a.Message{Text: o.chunks.Text(event)}, false)
	}
	return true
}

// addUnread says that there was an event that could not be read.
func (o *output) addUnread() {
	o.isLong = true
	o.addedError = false
	o.hasArtifacts = true
	o.hasOtherData = true
	o.addData(true)
}

// endTurn leaves out the messages so far. No task says which turn an artifact is of, so with one, all turns are judged together.
func (o *output) endTurn() {
	if o.hasArtifacts {
		return
	}
	o.hadEarlierTurn = !o.isEmpty()
	o.pieces = nil
	o.size = 0
	o.isLong = false
	o.hasData = false
	o.data = nil
}

// addDataParts keeps those of an artifact, a reply or a last status. Any other is a tool's, whose failure the agent may have got over.
func (o *output) addDataParts(message a2a.Message, isAnswer bool) {
	if !o.judge.hasRules {
		return
	}
	for part := range message.DataParts {
		data := a2a.DataOf(o.response.Call, part)
		switch {
		case slices.Contains(o.data, data): // A history may repeat the last status.
		case isAnswer && data != "" && len(o.data) < maxPieces && o.dataSize()+len(data) <= maxText:
			o.data = append(o.data, strings.Clone(data))
		default:
			o.hasOtherData = true
		}
	}
}

func (o *output) dataSize() (size int) {
	for _, data := range o.data {
		size += len(data)
	}
	return size
}

func (o *output) addData(hasData bool) {
	o.hasData = o.hasData || hasData
	o.addedOutput = o.addedOutput || hasData
}

// add notes a task or an event.
func (o *output) add(content *a2a.Content) {
	o.addedOutput = false
	o.addedError = false
	var hasSpoken bool
	for entry := range content.History {
		if entry.FromUser && hasSpoken {
			o.endTurn()
		}
		hasSpoken = !entry.FromUser
		o.addMessage(entry, true)
		if entry.FromAgent() && (entry.ID == "" || entry.ID != content.Message.ID) {
			o.addDataParts(entry, false)
		}
	}
	for artifact := range content.Artifacts {
		o.addArtifact(artifact.ID, a2a.ReadMessage(artifact.Node), content.Kind == a2a.ArtifactContent && !content.Append)
		o.chunksID = artifact.ID
	}
	o.chunks = content.Chunks()
	o.chunksID = strings.Clone(o.chunksID[:min(len(o.chunksID), maxPieces)])
	o.addMessage(content.Message, content.State == a2a.Working)
	if content.Message.FromAgent() {
		o.addDataParts(content.Message, content.State != a2a.Working)
	}
	if content.State == a2a.Waiting {
		o.endTurn()
	}
	metadata := content.Metadata.JSON()
	o.addReasons(metadata)
	if content.State == a2a.Completed {
		o.status = content.Status.JSON()
	}
	if jsonscan.Parse(metadata, 0).HasContent() && content.Kind != a2a.ArtifactContent {
		o.hasMetadata = o.hasMetadata || content.Kind == a2a.TaskContent
		if content.State == a2a.Completed || len(metadata) <= maxMetadata {
			o.metadata = strings.Clone(metadata)
		}
	}
}

func (o *output) addMessage(message a2a.Message, mayBeProgress bool) {
	switch {
	case !message.Exists():
		return
	case message.FromUser:
		// An earlier turn's reason is not this one's.
		o.stop = (stop{})
		if mayBeError(message.Text) {
			if o.sent == nil {
				o.sent = new(sent.Words)
			}
			o.sent.AddText(message.Text)
		}
		return
	}
	defer o.addReasons(message.Metadata...)
	o.addData(message.HasData)
	isRepeat := slices.ContainsFunc(o.pieces, func(p piece) bool { return !p.isArtifact && p.text() == message.Text })
	if message.Text != "" && !isRepeat && (!mayBeProgress || !message.IsProgress(o.judge.progress)) {
		o.addText(o.newPiece(piece{}), message.Text)
	}
}

func (o *output) addArtifact(id string, parts a2a.Message, replaces bool) {
	defer o.addReasons(parts.Metadata...)
	o.hasArtifacts = true
	o.addData(parts.HasData)
	o.addDataParts(parts, true)
	id = id[:min(len(id), maxPieces)]
	i := slices.IndexFunc(o.pieces, func(p piece) bool { return p.isArtifact && p.artifactID == id })
	switch {
	case i < 0 && parts.Text != "":
		i = o.newPiece(piece{artifactID: strings.Clone(id), isArtifact: true})
	case i >= 0 && replaces && parts.Text != "":
		o.size -= len(o.pieces[i].content)
		o.pieces[i].content = nil
	}
	if parts.Text != "" {
		o.addText(i, parts.Text)
	}
}

// newPiece returns its index, or -1 if there is no room.
func (o *output) newPiece(p piece) int {
	if len(o.pieces) == maxPieces {
		return -1
	}
	o.pieces = append(o.pieces, p)
	return len(o.pieces) - 1
}

func (o *output) addText(i int, text string) {
	if o.stop.kind == filtered {
		o.stop = stop{} // The agent has gone on, as with another model.
	}
	o.addedError = o.addedError || o.watchesErrors && o.judge.isOn && o.isErrorText(text)
	o.addedOutput = true
	limit := maxError
	if o.judge.hasRules {
		limit = maxText
	}
	room := limit - o.size
	o.isLong = o.isLong || i < 0 || len(text) > room
	if i >= 0 {
		kept := text[:min(len(text), room)]
		o.pieces[i].content = append(o.pieces[i].content, kept...)
		o.size += len(kept)
	}
}

func (o *output) addReasons(metadata ...string) {
	for _, object := range metadata {
		if found := lastStop(jsonscan.Parse(object, 0), 0); found.kind != unstated {
			o.stop = stop{found.kind, strings.Clone(found.reason)}
		}
	}
}

// texts returns the distinct pieces that are not blank.
func (o *output) texts() (texts []string) {
	for _, p := range o.pieces {
		if text := strings.TrimSpace(p.text()); text != "" && !slices.Contains(texts, text) {
			texts = append(texts, text)
		}
	}
	return texts
}

// isEmpty reports whether no part has anything in it, in any turn.
func (o *output) isEmpty() bool {
	return !o.isLong && !o.hasData && !o.hadEarlierTurn && len(o.texts()) == 0
}

// isShort reports whether it could still be a part of an error.
func (o *output) isShort() bool { return !o.isLong && !o.hasData }

// mayLackReason reports whether the task's own metadata may say why the model stopped, which its events have not.
func (o *output) mayLackReason() bool { return o.hasMetadata && o.stop.kind == unstated }

func (o *output) isError() bool {
	texts := o.texts()
	return o.isShort() && len(texts) > 0 && !slices.ContainsFunc(texts, func(text string) bool { return !o.isErrorText(text) })
}

func (o *output) isErrorText(text string) bool {
	return IsMachineError(text) && (o.sent == nil || !o.sent.Has(text)) && (o.wasSent == nil || !o.wasSent(text))
}

// addedAnswer reports whether the latest task or event had output, after which the whole is more than an error.
func (o *output) addedAnswer() bool { return o.addedOutput && !o.isError() }
