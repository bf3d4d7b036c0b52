package follow

import (
	"errors"
	"regexp"
	"slices"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
)

// errMissingOutput means that the task has ended without showing what followed the status text that its caller has had.
var errMissingOutput = errors.New("the answer was coming in status messages, and the task's history does not have the rest")

// messages is where the caller stands in the series of a run's messages.
type messages struct {
	// recent has the keys of the latest that it has had, the last first.
	recent [16]uint64
	// lost says that it may have had another since.
	lost bool

	// hasOutput says that one was sent as a working status or a reply, and was not progress.
	hasOutput bool
}

func keyOf(message a2a.Message) uint64 { return combine(hash(message.ID), hash(message.Text)) }

func (m *messages) note(message a2a.Message) {
	if message.FromAgent() && keyOf(message) != m.recent[0] {
		copy(m.recent[1:], m.recent[:])
		m.recent[0] = keyOf(message)
		m.lost = false
	}
}

// noteSaid also tells output from progress.
func (m *messages) noteSaid(message a2a.Message, progress []*regexp.Regexp) {
	m.note(message)
	m.hasOutput = m.hasOutput || message.IsOutput(progress)
}

func (m *messages) wasSent(message a2a.Message) bool {
	return message.Exists() && slices.Contains(m.recent[:], keyOf(message))
}

// after returns the messages of a task's history that follow the caller's last, up to that of its status.
// found is false if the task does not show for certain where the caller stands.
func (m *messages) after(task *a2a.Content) (pending []a2a.Message, found bool) {
	last := m.recent[0]
	// An agent that uses an id twice may store only one of the messages.
	keys := map[string]uint64{}
	reusesIDs := false
	isNew := func(message a2a.Message) bool {
		key, known := keys[message.ID]
		reusesIDs = reusesIDs || known && (key != keyOf(message) || message.ID == "")
		keys[message.ID] = keyOf(message)
		return !known
	}
	for entry := range task.History {
		switch {
		case entry.FromUser && !found:
			pending = nil // Those were of an earlier turn.
		case entry.FromUser, !isNew(entry):
		case keyOf(entry) == last:
			pending = nil
			found = true
		default:
			pending = append(pending, entry)
		}
	}
	if status := task.Message; status.FromAgent() {
		if isNew(status) && keyOf(status) == last {
			pending = nil
			found = true
		} else if i := slices.IndexFunc(pending, func(entry a2a.Message) bool { return entry.ID == status.ID }); i >= 0 && (i == len(pending)-1 || task.State != a2a.Working) {
			pending = slices.Delete(pending, i, i+1) // It goes out with the status.
		}
	}
	if m.lost || reusesIDs || !found && m.hasOutput {
		return nil, false
	}
	return slices.DeleteFunc(pending, m.wasSent), found
}

// isAnswered reports whether the question in a task's status is followed by a message of the user's.
func isAnswered(task *a2a.Content) (answered bool) {
	asked := false
	for entry := range task.History {
		if entry.FromUser {
			answered = asked
		} else if task.Message.Exists() && keyOf(entry) == keyOf(task.Message) {
			asked = true
			answered = false
		}
	}
	return answered
}
