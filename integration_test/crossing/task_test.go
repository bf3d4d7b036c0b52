package crossing

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// This file has the agent's tasks. Each follows a script, whether or not anybody listens.

const (
	submitted     = "submitted"
	working       = "working"
	completed     = "completed"
	failed        = "failed"
	canceled      = "canceled"
	inputRequired = "input-required"
)

// step is one event of a run: a new status if it has a state, and otherwise more of the artifact.
type step struct {
	// at counts from the start of the run.
	at          time.Duration
	state, text string
	// metadata is the event's, as JSON. The task takes it over, as on the JavaScript SDK.
	metadata string
	// leavesOpen says that the stream goes on after a status that ends the turn.
	leavesOpen bool
}

// script is what a run does after it has been submitted and has begun to work.
type script []step

func (s step) endsTurn() bool { return s.state != "" && s.state != working && !s.leavesOpen }

type agentTask struct {
	binding
	id, contextID, upstream string
	began                   time.Time
	steps                   script
	// changed is closed when a cancel replaces the steps.
	changed chan struct{}
	// forgetsStatuses says that the history has only the user's message.
	forgetsStatuses bool
}

// past returns the steps that have happened.
func (t *agentTask) past() script {
	count := 0
	for count < len(t.steps) && t.steps[count].at <= time.Since(t.began) {
		count++
	}
	return t.steps[:count]
}

func (t *agentTask) state() (state string) {
	for _, s := range t.past() {
		state = cmp.Or(s.state, state)
	}
	return state
}

func (t *agentTask) cancel() {
	t.steps = append(slices.Clone(t.past()), step{at: time.Since(t.began), state: canceled})
	close(t.changed)
}

func (t *agentTask) statusMessage(index int) string {
	return t.message(fmt.Sprintf("%s-message-%d", t.id, index), "agent", t.steps[index].text)
}

func (t *agentTask) status(index int) string {
	if index < 0 {
		return fmt.Sprintf(`"status":{"state":%q}`, t.binding.state(submitted))
	}
	status := fmt.Sprintf(`"state":%q`, t.binding.state(t.steps[index].state))
	if t.steps[index].text != "" {
		status += `,"message":` + t.statusMessage(index)
	}
	return `"status":{` + status + `}`
}

// snapshot returns the task as it was after count steps. Unless isWhole, it has only its ids and its status.
func (t *agentTask) snapshot(count int, isWhole bool) string {
	history := []string{t.message(messageID, "user", "Refund my order.")}
	latestStatus := -1
	var parts []string
	var metadata string
	for i, s := range t.steps[:count] {
		metadata = cmp.Or(s.metadata, metadata)
		if s.state == "" {
			parts = append(parts, strings.Trim(t.parts(s.text), "[]"))
			continue
		}
		latestStatus = i
		if s.text != "" && !t.forgetsStatuses {
			history = append(history, t.statusMessage(i))
		}
	}
	members := []string{fmt.Sprintf(`"id":%q,"contextId":%q`, t.id, t.contextID), t.status(latestStatus)}
	if !isWhole {
		return t.object("task", members...)
	}
	if parts != nil {
		members = append(members, `"artifacts":[{"artifactId":"answer","parts":[`+strings.Join(parts, ",")+`]}]`)
	}
	members = append(members, `"history":[`+strings.Join(history, ",")+`]`)
	if metadata != "" {
		members = append(members, `"metadata":`+metadata)
	}
	return t.object("task", members...)
}

func (t *agentTask) now() string { return t.snapshot(len(t.past()), true) }

// event returns a step as a stream has it.
func (t *agentTask) event(index int) string {
	s := t.steps[index]
	members := []string{fmt.Sprintf(`"taskId":%q,"contextId":%q`, t.id, t.contextID)}
	if s.metadata != "" {
		members = append(members, `"metadata":`+s.metadata)
	}
	if s.state == "" {
		appends := slices.ContainsFunc(t.steps[:index], func(earlier step) bool { return earlier.state == "" })
		members = append(members, fmt.Sprintf(`"artifact":{"artifactId":"answer","parts":%s},"append":%t`, t.parts(s.text), appends))
		return t.wrap("artifactUpdate", t.object("artifact-update", members...))
	}
	members = append(members, t.status(index))
	if t.isOld() {
		members = append(members, fmt.Sprintf(`"final":%t`, s.endsTurn()))
	}
	return t.wrap("statusUpdate", t.object("status-update", members...))
}
