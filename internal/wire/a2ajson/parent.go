package a2ajson

import (
	"net/http"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/evidence"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// parent is what has been read of a task or a status event. Its members come
// in any order, so a failed status is classified only when the parent ends.
type parent struct {
	id, taskID []byte
	metadata   string
	hasContext bool
	hasKind    bool
	// final is the first byte of that member.
	final byte

	state a2a.State
	// protoNamed says that the state is written TASK_STATE_….
	protoNamed bool
	// holding says that the status is still being read, or is failed and not yet classified.
	holding    bool
	statusFrom int64
	// status is the failed status, once it has been read.
	status string

	hasAgentMessage bool // the status has a message that is not the user's
	history         history
	failureID       string
}

// maxWord bounds a state or a role, even if each letter is escaped.
const maxWord = 256

// Begin implements [jsonscan.Visitor].
func (r *reader) Begin(mark jsonscan.Mark, offset int64, first byte) (keep int) {
	switch mark {
	case atParent:
		p := &r.parents[r.depth]
		*p = parent{id: p.id[:0], taskID: p.taskID[:0], history: history{id: p.history.id}}
		r.depth++
		if !r.followsOneTask() {
			r.artifacts.reset()
		}
	case atError:
		response := r.response
		if first == '{' && (response.Call.Dialect == JSONRPC || response.Call.Operation == a2a.Other || response.Format == frame.Events || response.Status >= http.StatusBadRequest) {
			r.errorFrom = offset
			return response.Limits.Max
		}
		r.hasTextError = first == '"' && r.takesTextErrors()
		if r.hasTextError {
			return len(`""`)
		}
	case atArtifactList, atListedArtifact, atUpdatedArtifact, atArtifactID, atArtifactText, atArtifactData:
		return r.beginArtifact(mark, offset, first)
	case atArtifactEvent:
		r.event.Output = r.event.Output || first != 'n'
		switch {
		case first != '{':
		case !r.artifacts.sole.Dropped():
			r.expire(offset)
			r.artifacts.sole.Begin()
		case r.response.Format == frame.Events && r.response.Call.Version != a2a.V01: // In 0.1 an artifact's event may also be the final one.
			r.skipRest()
		}
	case atReply:
		if first == '{' || first == '[' {
			r.event.Output = true
			r.event.Progress = max(r.event.Progress, a2a.Replied)
		}
	case atRepeatedID, atRepeatedContext, atArtifactTaskID, atTaskName:
		return r.beginID(offset, first)
	default:
		return r.beginMember(&r.parents[r.depth-1], mark, offset, first)
	}
	return 0
}

func (r *reader) beginMember(p *parent, mark jsonscan.Mark, offset int64, first byte) (keep int) {
	switch mark {
	case atParentID, atTaskID:
		return r.beginID(offset, first)
	case atHistoryEntry, atHistoryID, atHistoryRole, atHistoryPart, atHistoryText:
		return p.history.begin(mark, p.state == a2a.NoState || p.holding)
	case atState, atKind, atStatusRole:
		return maxWord
	case atContextID:
		p.hasContext = true
		if r.renames.active() || r.response.WatchContext {
			return r.beginID(offset, first)
		}
	case atFinal:
		p.final = first
	case atMetadata:
		if first == '{' && (p.state == a2a.NoState || p.holding) {
			return r.response.Limits.Max
		}
	case atStatus:
		// Of two statuses, parsers keep the last.
		r.expire(offset)
		p.state = a2a.NoState
		p.status = ""
		p.statusFrom = offset
		p.holding = first == '{'
		if p.holding {
			return r.response.Limits.Max
		}
	case atStatusMessage:
		p.hasAgentMessage = first == '{'
	}
	return 0
}

// End implements [jsonscan.Visitor].
func (r *reader) End(mark jsonscan.Mark, offset int64, raw []byte) {
	r.expire(offset)
	switch mark {
	case atError:
		r.hasTextError = r.hasTextError && raw == nil // Only an empty string is short enough to be kept.
		r.endError(raw)
	case atParent:
		r.depth--
		r.endParent(&r.parents[r.depth])
	case atArtifactEvent, atArtifactList, atListedArtifact, atArtifactID, atArtifactText, atArtifactData:
		r.artifacts.end(mark, raw)
	case atReply, atUpdatedArtifact:
	case atRepeatedID, atRepeatedContext, atContextID, atTaskName:
		r.endID(mark, raw)
	case atArtifactTaskID:
		if id := unquote(raw); len(id) > 0 && string(id) != r.event.TaskID {
			r.event.TaskID = string(id)
		}
		r.endID(mark, raw)
	default:
		r.endMember(&r.parents[r.depth-1], mark, raw)
	}
}

func (r *reader) endMember(p *parent, mark jsonscan.Mark, raw []byte) {
	switch mark {
	case atParentID:
		p.id = append(p.id[:0], unquote(raw)...)
		r.endID(mark, raw)
	case atTaskID:
		p.taskID = append(p.taskID[:0], unquote(raw)...)
		r.endID(mark, raw)
	case atKind:
		kind := unquote(raw)
		p.hasKind = string(kind) == "task" || string(kind) == "status-update"
	case atMetadata:
		p.metadata = string(raw)
	case atState:
		number, isPrefixed := readState(raw)
		p.state = a2a.StateOf(number)
		p.protoNamed = isPrefixed
		r.hasFailedState = r.hasFailedState || p.state == a2a.Failed
		if p.state != a2a.Failed {
			p.holding = false
			r.healthy = true
			r.scanner.Forget(atStatus)
		}
	case atStatus:
		if p.state == a2a.Failed && raw == nil {
			r.note(r.tooLarge)
		}
		p.holding = p.state == a2a.Failed && raw != nil
		if p.holding {
			p.status = string(raw)
		} else if r.healthy && p.state != a2a.Failed && r.response.Format == frame.Document {
			r.skipRest()
		}
	case atStatusRole:
		p.hasAgentMessage = readRole(raw) != tree.User
	case atHistoryID, atHistoryRole, atHistoryText:
		p.history.end(mark, raw)
	}
}

func (r *reader) endError(raw []byte) {
	from := r.errorFrom
	r.errorFrom = -1
	switch {
	case from < 0:
	case raw == nil:
		r.event.Progress = a2a.Settled
		r.note(r.tooLarge)
	default:
		if failure, edits, ok := readError(r.response, jsonscan.Parse(string(raw), from), true); ok {
			r.addError(from, failure, edits)
		}
	}
}

func (r *reader) endParent(p *parent) {
	r.settle(p)
	if id := p.task(); len(id) > 0 && string(id) != r.event.TaskID && !r.response.Call.Operation.MayShowManyTasks() {
		r.event.TaskID = string(id)
	}
	if p.state != a2a.NoState {
		r.event.NoteState(r.response.Call, p.task(), p.state)
	}
	if p.final == 't' {
		r.event.Progress = a2a.Settled
	} else if p.state != a2a.NoState {
		r.event.Progress = max(r.event.Progress, p.state.Progress())
	}
	if isUpdate := len(p.id) == 0 && p.state != a2a.NoState && !r.skipping; isUpdate {
		r.event.StatusOnly = p.state == a2a.Working && len(p.taskID) > 0 && p.hasAgentMessage
		r.event.NotFinal = p.state != a2a.Working && saysNotFinal(r.response.Call, p.final)
	}
	if r.response.WatchOutput && (p.hasAgentMessage && p.state != a2a.Failed || p.history.hasOutput(p.failureID)) {
		r.event.Output = true
	}
	p.metadata = ""
	p.history.errorText = ""
}

func (p *parent) task() []byte {
	if len(p.taskID) > 0 {
		return p.taskID
	}
	return p.id
}

// expire classifies each failed status that began over max_buffer ago, without waiting for the rest of its parent.
func (r *reader) expire(offset int64) {
	for i := range r.depth {
		if p := &r.parents[i]; p.status != "" && offset-p.statusFrom > int64(r.response.Limits.Max) {
			r.settle(p)
		}
	}
}

// settle classifies the parent's status, if that is failed and waiting.
func (r *reader) settle(p *parent) {
	if p.status == "" {
		return
	}
	status := jsonscan.Parse(p.status, p.statusFrom)
	p.status = ""
	p.holding = false
	call := r.response.Call
	if call.Guessed && !p.protoNamed && !p.hasContext && !p.hasKind && !isPushedTask(call, p, status) {
		return // Some other API's job has failed.
	}
	if r.response.WatchOutput {
		p.failureID = evidence.StatusMessage(status).Member("messageId", "message_id").Str
	}
	failure, edits, err := readFailedStatus(r.response, status, p, r.artifacts.evidence())
	if err != nil {
		r.note(err)
		return
	}
	r.addFinding(finding{p.statusFrom, failure, edits})
}

// isPushedTask recognises 0.1, whose tasks have no kind, context id or TASK_STATE_ prefix.
func isPushedTask(call *a2a.Call, p *parent, status jsonscan.Value) bool {
	return call.Dialect == Push && len(p.id) > 0 && evidence.StatusMessage(status).Member("parts").IsArray()
}
