package directive

import (
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/config"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage/advise"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage/deduplicate"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage/hidden"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage/push"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage/recoverer"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage/redact"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage/report"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage/resume"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage/retry"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage/route"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage/stall"
	"github.com/a2a-failure/caddy-a2a-failure/internal/transport"
)

// assemble returns the whole product. Each step wraps the agent so far, so the first is the nearest to the upstream.
// Failures are found before they are redacted, and redacted before anything is kept or decided.
func (d *Directive) assemble(c *config.Config) stage.Agent {
	var agent stage.Agent = transport.Agent{}
	for _, wrap := range []func(*config.Config, stage.Agent) stage.Agent{
		d.withRoute, d.withStall, d.withHidden, d.withRedact, d.withResume, d.withRecoveredTasks, d.withReport, d.withRetry, d.withRecoveredSends, d.withDeduplicate,
		d.withPush, d.withAdvise,
	} {
		agent = wrap(c, agent)
	}
	return agent
}

func (d *Directive) withRoute(c *config.Config, next stage.Agent) stage.Agent {
	routing := &route.Stage{Next: next, Finder: d.finder, AsksOnce: c.DryRun, OnMove: d.observer.ConversationMoved}
	if c.DryRun {
		return routing
	}
	routing.Drain = time.Duration(c.Drain)
	if c.Recovers() {
		return &route.Lookout{Next: routing, Homes: d.finder.Homes}
	}
	return routing
}

func (d *Directive) withStall(c *config.Config, next stage.Agent) stage.Agent {
	if c.Stall == 0 {
		return next
	}
	limit := time.Duration(c.Stall)
	clock := sharedStateOf[stall.Clock](d.shared)
	if c.DryRun {
		return &stall.Rehearsal{Next: next, Limit: limit, Clock: clock}
	}
	d.readInterval = min(d.readInterval, stall.ReadInterval(limit))
	return &stall.Stage{Next: next, ReadInterval: d.readInterval, Watcher: stall.Watcher{Limit: limit, Clock: clock, Ledger: d.ledger, OnStall: d.observer.Stalled}}
}

func (d *Directive) withHidden(c *config.Config, next stage.Agent) stage.Agent {
	if !c.JudgesCompletedTasks() {
		return next
	}
	d.settings.RemembersWords = true
	if c.HiddenFailures {
		d.isErrorText = hidden.IsMachineError
	}
	judge := hidden.NewJudge(c.HiddenFailures, d.settings.Classifier, d.settings.Progress)
	return &hidden.Stage{Next: next, Judge: judge, WithholdsErrors: c.Redact != nil && !c.DryRun, Rehearses: c.DryRun}
}

func (d *Directive) withRedact(c *config.Config, next stage.Agent) stage.Agent {
	if c.Redact == nil || c.DryRun {
		return next
	}
	redactor := &redact.Redactor{All: c.Redact.All, IsError: d.isErrorText, Logged: sharedStateOf[redact.Logged](d.shared), Log: d.observer.Redacted}
	d.settings.DecodesRequests = true
	d.pushFilter = redactor.PushFilter
	return &redact.Stage{Next: next, Redactor: redactor, Unheld: sharedStateOf[redact.Unheld](d.shared)}
}

func (d *Directive) withResume(c *config.Config, next stage.Agent) stage.Agent {
	if c.ResumePatience() == 0 {
		return next
	}
	return &resume.Stage{Next: next, Options: d.following, ReadInterval: d.readInterval, WatchesUnanswered: c.Stall != 0, Rehearses: c.DryRun}
}

func (d *Directive) withRecoveredTasks(c *config.Config, next stage.Agent) stage.Agent {
	if !c.Recovers() || c.DryRun {
		return next
	}
	d.settings.CallerPlaceholder = c.CallerPlaceholder()
	return &recoverer.Tasks{Next: next, Supervisor: d.supervisor, Finder: d.finder, Following: d.following, RerunsStalls: c.Stall != 0 && c.Retry.Idempotent}
}

func (*Directive) withReport(c *config.Config, next stage.Agent) stage.Agent {
	return report.Stage{Next: next, LeavesFaults: c.DryRun}
}

func (d *Directive) withRetry(c *config.Config, next stage.Agent) stage.Agent {
	if c.DryRun {
		if c.Retry == nil {
			return next
		}
		return &retry.Rehearsal{Next: next, Supervisor: d.supervisor, HoldTime: c.Retry.HoldTime()}
	}
	d.onRequest = retry.TakeOver
	if c.Retry == nil {
		return next
	}
	d.keepsLargeRequests = true
	return &retry.Stage{Next: next, Supervisor: d.supervisor, HoldTime: c.Retry.HoldTime(), Following: d.following, Memory: d.settings.Memory, Warn: d.observer.WarnOnce}
}

func (d *Directive) withRecoveredSends(c *config.Config, next stage.Agent) stage.Agent {
	if !c.Recovers() || c.DryRun {
		return next
	}
	return &recoverer.Sends{Next: next, Supervisor: d.supervisor}
}

func (d *Directive) withDeduplicate(c *config.Config, next stage.Agent) stage.Agent {
	if c.Deduplicate == nil {
		return next
	}
	deduper := &deduplicate.Deduper{Window: c.Deduplicate.WindowTime(), Ledger: d.ledger, Memory: d.settings.Memory, Shared: sharedStateOf[deduplicate.SharedState](d.shared)}
	d.cards.Patcher.Idempotency = true
	d.settings.CallerPlaceholder = c.CallerPlaceholder()
	if c.DryRun {
		return &deduplicate.Rehearsal{Next: next, Deduper: deduper}
	}
	d.keepsLargeRequests = true
	d.settings.SeeksToEnd = true
	d.settings.DecodesRequests = true
	following := *d.following
	following.OutwaitsSilence = true // A repeat waits for as long as the first copy would have.
	return &deduplicate.Stage{
		Next: next, Deduper: deduper, Following: &following, Idempotent: d.settings.Idempotent,
		DetachedLimit: d.settings.Deadline, Exiting: d.exiting, OnOtherCaller: d.observer.KeyOfOtherCaller,
	}
}

func (d *Directive) withPush(c *config.Config, next stage.Agent) stage.Agent {
	urls, _ := c.PushURLs() // They have been checked.
	if len(urls) == 0 && c.Redact == nil || c.DryRun {
		return next
	}
	d.keepsLargeRequests = d.keepsLargeRequests || len(urls) > 0
	d.settings.SeeksToEnd = d.settings.SeeksToEnd || c.Redact != nil
	d.settings.DecodesRequests = true
	return &push.Stage{Next: next, URLs: urls, ReversedURLs: urls.Reversed(), RefusesUnmapped: c.Redact != nil, OnRefusal: d.observer.PushRefused}
}

func (d *Directive) withAdvise(c *config.Config, next stage.Agent) stage.Agent {
	if !c.Advise || c.DryRun {
		return next
	}
	d.editOwnError = advise.Add
	return advise.Stage{Next: next}
}
