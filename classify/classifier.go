package classify

import (
	"strconv"
)

// Classifier chooses classes. The zero value uses the built-in rules alone.
type Classifier struct {
	// Rules are the operator's rules, tried in order. Only the agent's own class takes precedence.
	Rules []Rule
	// NoBuiltin disables the built-in rules. Rules, protocol codes and statuses still apply.
	NoBuiltin bool
}

// Classify returns the class for the evidence. It is deterministic.
func (c *Classifier) Classify(e Evidence) Verdict {
	e.Text = clip(e.Text)
	e.Details = clip(e.Details)
	verdict := c.choose(&e)
	if verdict.Class == Transient {
		verdict.Wait = max(e.waitHint(), e.RetryAfter)
	}
	return verdict
}

// ClassifyCompleted tries the rules for completed tasks on one, whose output is the evidence's Text. ok is false if none matches.
func (c *Classifier) ClassifyCompleted(e Evidence) (verdict Verdict, ok bool) {
	e.Text = clip(e.Text)
	e.Details = clip(e.Details)
	verdict, ok = c.byRule(&e, func(rule Rule) bool { return rule.Completed })
	if verdict.Class == Transient {
		verdict.Wait = e.waitHint()
	}
	return verdict, ok
}

func (c *Classifier) byRule(e *Evidence, applies func(Rule) bool) (Verdict, bool) {
	fields := fieldCache{}
	for i, rule := range c.Rules {
		if !applies(rule) {
			continue
		}
		if matched, ok := rule.match(e, fields); ok {
			return Verdict{Class: rule.Class, Source: SourceRule, Rule: "rule-" + strconv.Itoa(i+1), Matched: matched}, true
		}
	}
	return Verdict{}, false
}

func (c *Classifier) choose(e *Evidence) Verdict {
	if e.Declared != nil {
		return Verdict{Class: fromToken(*e.Declared), Source: SourceAgent}
	}
	fault, fromGateway := transitFault(e)
	// No rule may call a send transient when its outcome is unknown.
	applies := func(rule Rule) bool {
		return !rule.Completed && (!fromGateway || rule.Class != Transient || e.Effect != RunsAgain)
	}
	if verdict, ok := c.byRule(e, applies); ok {
		if fromGateway {
			verdict.Outcome = Unknown
		}
		return verdict
	}
	coded, hasCode := byCode(e)
	if hasCode && e.IsError {
		return coded
	}
	if !c.NoBuiltin && !fromGateway {
		if verdict, ok := byBuiltinRule(e); ok {
			return verdict
		}
	}
	if hasCode {
		return coded
	}
	if fault != "" {
		verdict := fault.Verdict(e.Effect)
		verdict.Source = SourceCode
		return verdict
	}
	if verdict, ok := byStatus(e); ok {
		return verdict
	}
	return Verdict{Class: Internal, Source: SourceDefault}
}
