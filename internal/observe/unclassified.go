package observe

import (
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/mask"
)

// SampleUnclassified makes o log, at most once a minute, the text of a failure that no rule knew.
// Call it before o is used.
func (o *Observer) SampleUnclassified() { o.samples = &rate.Sometimes{First: 1, Interval: time.Minute} }

// isUnclassified includes an error that has only its general code, which is what most SDKs make of an exception.
func isUnclassified(failure *a2a.Failure) bool {
	return failure.Source == classify.SourceDefault ||
		failure.Source == classify.SourceCode && failure.Class == classify.Internal && failure.Outcome == classify.Answered
}

func (c *Call) sample(s summary, failure *a2a.Failure) {
	// A failure with no text gives nothing to write a rule from.
	if o := c.observer; o.samples != nil && failure.Text != "" && isUnclassified(failure) {
		o.samples.Do(func() {
			o.logger.Info("no rule knew a failure", append(failureFields(s, failure), zap.String("text", masked(failure.Text)))...)
		})
	}
}

// Redacted logs what a caller's reference stands for.
func (o *Observer) Redacted(reference string, failure *a2a.Failure) {
	o.logger.Info("redacted a failure", zap.String("reference", reference), zap.String("task_id", shorten(failure.TaskID)),
		zap.String("class", string(failure.Class)), zap.String("source", string(failure.Source)), zap.String("rule", failure.Rule), zap.String("text", masked(failure.Text)))
}

func masked(text string) string { return shorten(mask.Ends(text, maxLoggedText/2, mask.Secrets)) }
