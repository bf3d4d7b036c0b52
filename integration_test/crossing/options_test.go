package crossing

import (
	"fmt"
	"slices"
	"strings"
)

// option is a line of the directive, of its retry block, or of reverse_proxy.
type option string

const (
	resume         option = "resume 10s"
	stall          option = "stall 20s"
	hiddenFailures option = "hidden_failures"
	deduplicate    option = "deduplicate"
	redact         option = "redact"
	deadline       option = "deadline 60s"
	drain          option = "drain 30s"
	advises        option = "advise"
	mapsPushes     option = "map_push_url https://receiver.test/hooks http://caddy.test/pushes"
	dryRun         option = "dry_run"
	identifies     option = "caller {http.request.header.X-User}"

	retry       option = "retry"
	recovers    option = "recover"
	idempotent  option = "idempotent"
	unexplained option = "unexplained"

	balanced option = "lb_policy a2a"

	// These are not crossed, since they matter only to a second Caddy.
	globalStore option = "store"
	sealed      option = "secret a-secret-of-32-characters-or-more"

	// These rules are not crossed, since they only add cases to hidden_failures.
	apologyRule option = "rule transient {\nstate completed\ntext Sorry\n}"
	dataRule    option = "rule transient {\nstate completed\nfield data.success false\n}"
)

// A new option joins the crossing by being added to one of these lists.
var (
	directiveOptions = options{resume, stall, hiddenFailures, deduplicate, redact, deadline, drain, advises, mapsPushes, dryRun, identifies}
	retryOptions     = options{recovers, idempotent, unexplained}
	allOptions       = slices.Concat(directiveOptions, options{retry}, retryOptions, options{balanced})
)

const (
	attempts  = 3
	maxBuffer = 16 << 10
)

type options []option

func (o options) has(wanted ...option) bool {
	return !slices.ContainsFunc(wanted, func(one option) bool { return !slices.Contains(o, one) })
}

func (o options) hasAny(wanted ...option) bool {
	return slices.ContainsFunc(wanted, func(one option) bool { return slices.Contains(o, one) })
}

func (o options) retries() bool { return o.has(retry) || o.hasAny(retryOptions...) }

func (o options) resumes() bool { return o.hasAny(resume, recovers, stall) }

func (o options) String() string {
	names := []string{"bare"}
	for i, one := range o {
		name, _, _ := strings.Cut(string(one), " ")
		names = append(names[:i], name)
	}
	return strings.Join(names, "+")
}

func (o options) directive() string {
	lines := func(among options) (text string) {
		for _, one := range o {
			if among.has(one) {
				text += string(one) + "\n"
			}
		}
		return text
	}
	text := fmt.Sprintf("a2a_failure {\nmax_buffer %d\n%s", maxBuffer, lines(append(options{apologyRule, dataRule}, directiveOptions...)))
	if o.retries() {
		text += fmt.Sprintf("retry %d {\nbackoff 1s\n%s}\n", attempts, lines(retryOptions))
	}
	if o.has(sealed) {
		text = strings.Replace(text, "recover\n", "recover {\n"+string(sealed)+"\n}\n", 1)
	}
	return text + "}\n"
}

// optionSets returns no option, each alone, and all together, with and without dry_run. withPairs adds each pair.
func optionSets(withPairs bool) []options {
	sets := []options{nil, allOptions, slices.DeleteFunc(slices.Clone(allOptions), func(one option) bool { return one == dryRun })}
	for i, first := range allOptions {
		sets = append(sets, options{first})
		for _, second := range allOptions[i+1:] {
			if withPairs {
				sets = append(sets, options{first, second})
			}
		}
	}
	return sets
}
