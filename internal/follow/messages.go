package follow

import (
	"cmp"
	"errors"
	"regexp"
	"slices"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
)

// errMissingOutput means that the task has ended without showing what followed the status text that its caller has had.
var errMissingOutput = errors.New("the answer was coming in status messages, and the task's history does not have the rest")

// messages is where the caller stands in the series of a run's messages.
//
// A message is known by its id and its text. Some agents give their history new ids on every get, and a message is then known by its content and its place.
type messages struct {
	// recent has the keys of the latest that it has had, the last first. first is the key of the first in this turn.
	recent [16]uint64
	first  uint64
	// count is how many it has had in this turn, and lastContent is the hash of the last one's content.
	count       int
	lastContent uint64
	// lost says that it may have had another since.
	lost bool
	// areRenamed says that the latest get has had the caller's messages under other ids.
	areRenamed bool

	// hasOutput says that one was sent as a working status or a reply, and was not progress.
	hasOutput bool
}

func keyOf(message a2a.Message) uint64 { return combine(hash(message.ID), hash(message.Text)) }

func (m *messages) note(message a2a.Message) {
	if message.FromAgent() && keyOf(message) != m.recent[0] {
		copy(m.recent[1:], m.recent[:])
		m.recent[0] = keyOf(message)
		m.first = cmp.Or(m.first, m.recent[0])
		m.count++
		m.lastContent = hash(message.Content())
		m.lost = false
	}
}

// noteHistory is for a task event, which gives the caller each message in its history.
func (m *messages) noteHistory(task *a2a.Content) {
	for entry := range task.History {
		if entry.FromUser {
			m.first = 0
			m.count = 0
		}
		m.note(entry)
	}
}

func isCopy(a, b a2a.Message) bool {
	return b.FromAgent() && a.Content() == b.Content()
}

// noteSaid also tells output from progress.
func (m *messages) noteSaid(message a2a.Message, progress []*regexp.Regexp) {
	m.note(message)
	m.hasOutput = m.hasOutput || message.IsOutput(progress)
}

func (m *messages) wasSent(message a2a.Message) bool {
	return message.Exists() && (slices.Contains(m.recent[:], keyOf(message)) || m.areRenamed && hash(message.Content()) == m.lastContent)
}

// after returns the messages of a task's history that follow the caller's last, up to that of its status.
// found is false if the task does not show for certain where the caller stands.
func (m *messages) after(task *a2a.Content) (pending []a2a.Message, found bool) {
	var turn []a2a.Message
	var hasKnownID bool
	for entry := range task.History {
		if entry.FromUser {
			turn = turn[:0]
			continue
		}
		turn = append(turn, entry)
		key := keyOf(entry)
		hasKnownID = hasKnownID || key == m.first || slices.Contains(m.recent[:], key) || task.Message.Exists() && key == keyOf(task.Message)
	}
	m.areRenamed = !hasKnownID && m.count > 0 && slices.ContainsFunc(turn, m.hasLastContent)
	if m.areRenamed {
		pending, found = m.afterByContent(turn)
	} else {
		pending, found = m.afterByID(task)
	}
	if last := len(pending) - 1; !hasKnownID && last >= 0 && task.State != a2a.Working && isCopy(pending[last], task.Message) {
		pending = pending[:last] // It goes out with the status.
	}
	return pending, found
}

func (m *messages) hasLastContent(message a2a.Message) bool {
	return hash(message.Content()) == m.lastContent
}

// afterByContent is after for the messages of a turn whose ids are all new. A text may be repeated, so its place counts first.
func (m *messages) afterByContent(turn []a2a.Message) (pending []a2a.Message, found bool) {
	if m.lost {
		return nil, false
	}
	if m.count > len(turn) || !m.hasLastContent(turn[m.count-1]) {
		i := slices.IndexFunc(turn, m.hasLastContent)
		if slices.ContainsFunc(turn[i+1:], m.hasLastContent) {
			return nil, false
		}
		m.count = i + 1
	}
	return turn[m.count:], true
}

func (m *messages) afterByID(task *a2a.Content) (pending []a2a.Message, found bool) {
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
