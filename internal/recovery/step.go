package recovery

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/lease"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

const (
	// stopLimit is how long a stop that the agent has not answered holds a recovery up, before it ends it.
	stopLimit = 30 * time.Second
	// timerSlack is how late a wait may end without counting as longer.
	timerSlack = 250 * time.Millisecond
	// maxStoppers bounds the overlapping stops that a record tells apart. moreStoppers stands for the rest, and no refusal undoes it.
	maxStoppers  = 16
	moreStoppers = "more"
)

// Step is the only code that changes a record. It does no I/O and reads no clock.
// An event may be fed twice, as after a write whose outcome is unknown, with no more effect than once.
func Step(r task.Record, e Event, p retry.Policy, now time.Time, jitter float64) (task.Record, Output) {
	if (e.Run < r.Run || e.Run > r.Latest) && e.Kind != TaskCreated {
		return r, Output{Show: ShowWorking, IsStale: true}
	}
	if e.Failure.LostTo != "" && r.Ending == "" && r.Phase != task.Starting {
		r.LostTo = e.Failure.LostTo
		r.PublicContext = cmp.Or(r.PublicContext, a2a.Storable(e.Where.ContextID))
	}
	m := machine{r, e, p, now, jitter, Output{}}
	switch e.Kind {
	case RunFailed:
		m.runFailed()
	case StillStarting:
		if m.holdsClaim() {
			m.r.Due = now.Add(lease.Claim.Length)
		}
	case StillWaiting:
		m.renewWait(!r.AwaitedUntil.IsZero())
	case RunStarted:
		m.runStarted()
	case RunReplied:
		if m.holdsClaim() {
			m.r.HasReplied = true
			m.end(task.Lost, ResultSuccess)
		}
	case RunFinished:
		if r.IsStored() && r.Phase != task.Starting {
			m.end(task.Stopped, ResultSuccess)
		}
	case OutputDelivered:
		m.end(task.Stopped, ResultStopped)
	case WorkSeen:
		m.r.HasWorked = r.HasWorked || r.Ending == ""
	case StreamClosed:
		m.streamClosed()
	case StopAsked, StopRefused, StopAnswered:
		m.stop()
	case TaskCreated:
		m.taskCreated()
	case OperatorStopped:
		if r.Ending == "" && (r.Phase == task.Waiting || r.Phase == task.Inspecting) {
			m.finish(task.Failed, retry.Stopped)
		} else {
			m.end(task.Stopped, ResultStopped)
		}
	}
	return m.r, m.out
}

// machine is one step in progress.
type machine struct {
	r      task.Record
	e      Event
	p      retry.Policy
	now    time.Time
	jitter float64
	out    Output
}

// holdsClaim reports whether the event is from the call that is starting a run, and is about that run.
func (m *machine) holdsClaim() bool {
	return m.r.Phase == task.Starting && !m.r.Ending.IsFinal() && m.e.By == m.r.Claimant && m.e.Run == m.r.Latest
}

func (m *machine) runFailed() {
	r := &m.r
	e := &m.e
	isUndecided := r.Phase == task.Running || r.Phase == task.Inspecting
	switch {
	case r.HasReplied:
		m.out.Show = ShowReply
	case r.Ending.IsFinal():
		m.out.Show = shownAfter[r.Ending]
	case m.holdsClaim(), isUndecided && e.Origin != nil:
		m.decide()
		m.renewWait(e.IsFromStream)
		m.out.IsJudged = true
	case r.Phase == task.Running:
		m.failedWithoutSend()
		m.out.IsJudged = r.Ending.IsFinal()
	case r.Phase == task.Starting && e.By != r.Claimant:
		m.out.Show = ShowWorking
		if !m.now.Before(r.Due) {
			m.finish(task.Lost, retry.OutcomeUnknown)
		}
	default:
		m.await()
	}
}

// waitLease ends the wait of a stream whose Caddy has died.
var waitLease = lease.Lease{Length: 25 * time.Second, Renewal: 7 * time.Second}

func (m *machine) renewWait(isStreams bool) {
	r := &m.r
	if r.Ending != "" {
		return
	}
	r.AwaitedUntil = time.Time{}
	if isStreams && (r.Phase == task.Waiting || r.Phase == task.Inspecting) {
		r.AwaitedUntil = m.now.Add(waitLease.Length)
	}
}

// isAbandoned reports whether the stream that was to start a task's next run has stopped renewing its wait.
func isAbandoned(r *task.Record, now time.Time) bool {
	return !r.AwaitedUntil.IsZero() && !now.Before(r.AwaitedUntil)
}

var shownAfter = map[task.Ending]Show{task.Failed: ShowFailure, task.Canceled: ShowCanceled, task.Lost: ShowLost}

// decide is for a failure that no call with the send has judged yet.
func (m *machine) decide() {
	r := &m.r
	f := &m.e.Failure
	origin := m.e.Origin
	isNewRun := r.Phase == task.Starting
	namedNoTask := m.e.Where.TaskID == ""
	if isNewRun && namedNoTask && f.IsRefusal && r.Accepted > 0 && origin.Kind != retry.Read {
		m.finish(task.Failed, retry.Refused)
		m.out.Show = ShowEarlierFailure
		return
	}
	if r.Attempts == 0 {
		r.Tally = origin.Tally
		r.MessageID = a2a.Storable(origin.MessageID)
	}
	if r.Phase != task.Inspecting && r.Ending == "" {
		r.Due = cmp.Or(f.At, m.now)
		if f.Verdict.Outcome != classify.NotStarted {
			r.Accepted++
		}
	}
	s := retry.Situation{
		Verdict: f.Verdict, Kind: origin.Kind, Work: f.Work, Obstacle: f.Obstacle, NamesContext: origin.NamesContext, IsMetered: origin.IsMetered,
		RetryReason: f.RetryReason, WasUnexplained: r.WasUnexplained, WasStalled: r.WasStalled,
		MayBeLive: r.PublicID != "" && f.Verdict.Outcome == classify.Unknown && !f.TaskIsGone,
		SameTask:  isNewRun && origin.Kind == retry.NewSend && !namedNoTask && m.e.Where.TaskID == r.CurrentID,
		Attempt:   r.Attempts, Accepted: r.Accepted, Waited: r.Waited, Now: m.now, Deadline: r.Deadline, Jitter: m.jitter,
	}
	if r.HasWorked {
		s.Work = max(s.Work, retry.UnsentWork)
	}
	if f.IsContinued {
		s.Kind = retry.BoundSend
	}
	if m.isStopped() {
		s.Obstacle = retry.Stopped
	}
	if !namedNoTask {
		m.locate()
	}
	switch decision := m.p.Decide(s); {
	case (decision.Retry || decision.Reason == retry.Unread) && m.waited() > m.p.MaxWait: // Nobody has asked since it failed.
		m.finish(task.Failed, retry.PastMaxWait)
	case decision.Retry:
		r.Phase = task.Waiting
		r.Due = r.Due.Add(decision.Wait)
		r.Waited += decision.Wait
		r.WasUnexplained = r.WasUnexplained || decision.Reason == retry.Unexplained
		r.WasStalled = r.WasStalled || decision.Reason == retry.Stalled
		m.out = Output{Show: ShowWorking, Do: Wait, Decision: decision}
	case decision.Reason == retry.Unread:
		r.Phase = task.Inspecting
		m.out = Output{Show: ShowWorking, Do: Inspect}
	case s.MayBeLive && isNewRun && namedNoTask:
		m.finish(task.Lost, decision.Reason)
	case s.MayBeLive: // Gets will show how it goes on.
		m.end(task.Stopped, ResultFailure)
		m.out.Show = ShowFailure
		m.out.Decision = decision
	default:
		m.finish(task.Failed, decision.Reason)
	}
}

// failedWithoutSend is for a reader that cannot run the task again itself.
func (m *machine) failedWithoutSend() {
	switch e := &m.e; {
	case m.isStopped() && e.Failure.IsRetryable():
		m.finish(task.Failed, retry.Stopped)
	case e.Failure.IsPermanent(), m.isStopped():
		m.finish(task.Failed, "")
	case e.StreamIsOpen && e.Failure.IsRetryable():
		m.out.Show = ShowWorking
	case !e.Yielded:
		m.out = Output{Show: ShowWorking, Do: Yield}
	default:
		m.finish(task.Failed, "")
	}
}

// await is for a task whose failure has been judged. It may be Starting if this call has claimed a run and not yet sent it.
func (m *machine) await() {
	r := &m.r
	e := &m.e
	isClaimed := r.Phase == task.Starting
	m.out.Show = ShowWorking
	switch {
	case m.isStopped():
		m.finish(task.Failed, retry.Stopped)
	case e.Failure.Obstacle != "":
		m.finish(task.Failed, e.Failure.Obstacle)
	case !isClaimed && r.Attempts >= m.p.Attempts:
		m.finish(task.Failed, retry.NoAttemptsLeft)
	case !r.Deadline.IsZero() && !m.now.Before(r.Deadline):
		m.finish(task.Failed, retry.PastDeadline)
	case isClaimed:
		r.Due = m.now.Add(lease.Claim.Length)
		m.out.Do = Start
	case m.waited() > m.p.MaxWait:
		m.finish(task.Failed, retry.PastMaxWait)
	case e.Origin == nil && !e.StreamIsOpen && isAbandoned(r, m.now):
		m.finish(task.Failed, retry.NoSend)
	case r.Phase == task.Inspecting:
		m.out.Do = Inspect
	case m.now.Before(r.Due), r.Stopper != "":
		m.out.Do = Wait
	case !e.Admitted:
		m.out.Do = AskGate
	default:
		r.Waited = m.waited()
		r.Attempts++
		r.Latest++
		r.Phase = task.Starting
		r.Claimant = e.By
		r.AwaitedUntil = time.Time{}
		r.Due = m.now.Add(lease.Claim.Length)
		m.out.Do = Start
	}
}

// waited counts the time since Due too, whatever the task was waiting for: a poller, the gate or the store.
func (m *machine) waited() time.Duration {
	if late := m.now.Sub(m.r.Due); late > timerSlack {
		return m.r.Waited + late
	}
	return m.r.Waited
}

func (m *machine) isStopped() bool {
	return m.r.Ending == task.Stopped || m.r.Stopper != "" && !m.now.Before(m.r.StopBy)
}

func (m *machine) runStarted() {
	if !m.holdsClaim() {
		return
	}
	// An agent that recognises the message answers with the task that has failed.
	isSameTask := m.e.Where.TaskID == m.r.CurrentID
	m.locate()
	m.r.HasWorked = m.e.HasWorked
	if isSameTask {
		m.end(task.Stopped, ResultFailure)
		m.out.Decision.Reason = retry.SameTask
	}
}

// locate makes the run that the event is about the current one.
func (m *machine) locate() {
	r := &m.r
	where := m.e.Where
	if r.Phase == task.Starting {
		r.Phase = task.Running
		r.Run = r.Latest
		r.CurrentID = where.TaskID
		r.LostTo = ""
	} else if r.CurrentID == "" {
		r.CurrentID = where.TaskID
	}
	if r.Run == 0 && r.PublicContext == "" {
		r.PublicContext = a2a.Storable(where.ContextID)
	}
	r.Upstream = cmp.Or(where.Upstream, r.Upstream)
	if r.PublicContext != "" && where.ContextID != r.PublicContext {
		r.CurrentContext = cmp.Or(a2a.Storable(where.ContextID), r.CurrentContext)
	}
}

func (m *machine) streamClosed() {
	switch {
	case !m.r.IsStored():
	case m.r.Phase == task.Running:
		m.end(task.Stopped, ResultStopped)
	case m.r.Phase == task.Starting:
		m.end(task.Lost, ResultStopped)
	default:
		m.end(task.Failed, ResultStopped)
	}
}

// stop holds a recovery up while a cancel or the like is on its way, and ends it unless the agent refuses.
func (m *machine) stop() {
	r := &m.r
	e := &m.e
	switch {
	case e.Kind == StopRefused:
		others := slices.DeleteFunc(strings.Fields(r.Stopper), func(stopper string) bool { return stopper == e.By })
		r.Stopper = strings.Join(others, " ")
		if r.Stopper == "" {
			r.StopBy = time.Time{}
		}
	case r.Ending.IsFinal():
	case r.Phase == task.Starting && m.now.Before(r.Due): // The call would miss the new run.
		m.out = Output{Show: ShowWorking, Do: Wait}
		m.holdUp()
	case e.Kind == StopAsked:
		m.holdUp()
	case r.Phase == task.Starting:
		m.end(task.Lost, ResultFailure)
	case e.IsCancel && r.Ending == "" && (r.Phase != task.Running || e.Failure.IsRetryable()):
		m.finish(task.Canceled, "") // Its callers have been shown, or would be shown, a working task.
	default:
		m.end(task.Stopped, ResultStopped)
	}
}

func (m *machine) holdUp() {
	r := &m.r
	switch stoppers := strings.Fields(r.Stopper); {
	case r.Ending != "", slices.Contains(stoppers, m.e.By), len(stoppers) > maxStoppers:
	case len(stoppers) == maxStoppers && !slices.Contains(stoppers, moreStoppers):
		r.Stopper += " " + moreStoppers
	case len(stoppers) > 0:
		r.Stopper += " " + m.e.By
	default:
		r.Stopper = m.e.By
		r.StopBy = m.now.Add(stopLimit)
	}
}

// taskCreated replaces the record of an earlier task that had the id, and notes a context that has two.
func (m *machine) taskCreated() {
	r := &m.r
	e := &m.e
	messageID := a2a.Storable(e.Origin.MessageID)
	if isSameTask := r.MessageID != "" && r.MessageID == messageID; isSameTask || !r.IsStored() && e.PublicContext == "" {
		return
	}
	fresh := task.NewRecord(r.PublicID)
	fresh.MessageID = messageID
	fresh.Updated = r.Updated
	fresh.Expires = r.Expires
	fresh.PublicContext = e.PublicContext
	if e.PublicContext != "" {
		fresh.CurrentContext = e.Where.ContextID
	}
	*r = fresh
}

// finish makes an ending final, and shows it.
func (m *machine) finish(ending task.Ending, why retry.Reason) {
	result := ResultFailure
	if ending == task.Canceled || why == retry.Stopped || why == retry.CallerLeft {
		result = ResultStopped
	}
	m.end(ending, result)
	m.out.Show = shownAfter[ending]
	m.out.Do = Nothing
	m.out.Decision = retry.Decision{Reason: why}
}

// end rules out any further run.
func (m *machine) end(ending task.Ending, result Result) {
	r := &m.r
	if r.Ending.IsFinal() {
		return
	}
	if wasRecovering := r.Latest > 0 || r.Phase != task.Running || r.CurrentID != r.PublicID; r.Ending == "" && r.PublicID != "" && wasRecovering {
		m.out.Result = result
	}
	r.Ending = ending
	r.Stopper = ""
	r.StopBy = time.Time{}
}
