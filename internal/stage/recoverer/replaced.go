package recoverer

import (
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// This file is about the ends that a later run may have replaced: a failure that may pass, a task that the agent
// does not find, and one that was canceled for a stall. Only the store can tell, so none is shown without it.

// mayHideStall reports whether a canceled task may be one that has stalled, and is being run again.
// A stall that can be read is shown as a failure, so the task's record is either unreadable or waiting.
func (n *namedTask) mayHideStall() bool {
	record := n.task.Record()
	isAwaitingRun := record.Phase != task.Running && !record.Ending.IsFinal()
	return n.RerunsStalls && (n.task.IsUnread() || isAwaitingRun)
}

func (n *namedTask) mayBeReplacedEvent(event *stage.Event) bool {
	if failure := event.Error(); failure != nil {
		return failure.NotFound && n.task.IsUnread() && n.isAgentsWholeAnswer(event)
	}
	if event.Progress != a2a.Settled || event.Response.IsOwn || !n.mayHideStall() {
		return false
	}
	content, err := event.Content()
	return err == nil && content.State == a2a.Canceled
}

func (n *namedTask) mayBeReplacedAnswer(answer *stage.Answer) bool {
	if answer.Failed != nil {
		facts := n.Supervisor.FactsOf(answer.Failed)
		return n.task.IsUnread() && !facts.IsPermanent()
	}
	return answer.IsNotFound() && n.task.IsUnread() || answer.HasTask() && answer.Task.State == a2a.Canceled && n.mayHideStall()
}
