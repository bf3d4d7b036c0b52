package a2a

import (
	"fmt"
	"math"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
)

var advice = map[classify.Class]string{
	classify.InvalidRequest:  "Fix the request; never retry it as it is.",
	classify.Transient:       "Retry with back-off.",
	classify.PolicyRefusal:   "Take it to a person; do not retry.",
	classify.BudgetExhausted: "Retry only with a larger budget.",
	classify.Internal:        "Give up or escalate.",
}

// Advice says what the failure's caller should do.
func (f *Failure) Advice() string {
	text := advice[f.Class]
	switch {
	case f.Class.Retryable() && f.ForbidsRetry:
		text = "The agent asks that this call is not retried."
	case f.Class.Retryable() && f.Wait > 0:
		text = fmt.Sprintf("Try again in %.0f s.", math.Ceil(f.Wait.Seconds()))
	}
	if f.Outcome == classify.Unknown {
		text += " The task may still be running: get it before sending again."
	}
	return text
}
