package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/a2a-failure/caddy-a2a-failure/cardpatch"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
)

func checkCommand() *cobra.Command {
	var headers []string
	command := &cobra.Command{
		Use:   "check [--header H] URL",
		Short: "Checks that an agent's callers get failure classes",
		Long: `Fetches the agent card at or under URL, and asks for a task that does not exist.
It starts no task, and calls no other origin than URL's.
Each fault is reported with its fix, and makes the exit status 1.`,
		Args:         cobra.ExactArgs(1),
		SilenceUsage: true,
		RunE: func(command *cobra.Command, args []string) error {
			target, err := newSite(args[0], headers)
			if err != nil {
				return err
			}
			c := checkup{site: target, out: command.OutOrStdout()}
			return c.run(command.Context())
		},
	}
	command.Flags().StringArrayVarP(&headers, "header", "H", nil, `a header to send, as "Name: value"; repeatable`)
	return command
}

const fixDirective = "put Caddy in front of the agent with `a2a_failure` beside `reverse_proxy` (before it, in a `route`), " +
	"without `dry_run`, and with no matcher that leaves this path out; then give callers, and this check, Caddy's URL"

// checkup is one run of the checks.
type checkup struct {
	site   *site
	out    io.Writer
	faults int
}

func (c *checkup) pass(finding string) { _, _ = fmt.Fprintln(c.out, "ok   ", finding) }

func (c *checkup) fail(finding, fix string) {
	c.faults++
	_, _ = fmt.Fprintf(c.out, "FAIL  %s\n      fix: %s\n", finding, fix)
}

func (c *checkup) run(ctx context.Context) error {
	card, err := c.site.fetchCard(ctx)
	if err != nil {
		return err
	}
	// The advice on the card depends on what the interfaces answer.
	interfaces := distinct(card.Interfaces)
	probes := c.site.probeAll(ctx, interfaces)
	c.checkDeclaration(card, slices.ContainsFunc(probes, func(p probe) bool { return p.throughDirective }))
	for i, in := range interfaces {
		c.checkInterface(in, probes[i], card.Declared)
	}
	c.checkErrors(probes)
	if c.faults > 0 {
		return fmt.Errorf("%d of the checks failed", c.faults)
	}
	return nil
}

// distinct drops repeats: a 0.3 card names its main interface twice, once with the binding left out.
func distinct(interfaces []cardpatch.Interface) (unique []cardpatch.Interface) {
	for _, in := range interfaces {
		in.Binding = cmp.Or(in.Binding, "JSONRPC")
		if !slices.Contains(unique, in) {
			unique = append(unique, in)
		}
	}
	return unique
}

func (c *checkup) checkDeclaration(card cardpatch.Card, hasDirective bool) {
	const undeclared = "the card does not declare the failure extension"
	cardPath := c.site.cardPath
	fixPath := fmt.Sprintf("in a2a_failure's `card { }`, add `path %s`", cardPath)
	switch isWellKnown := cardpatch.Directory(cardPath) != cardPath; {
	case card.Declared && card.Signed:
		c.pass("the card declares the failure extension, and is signed (the signature is not verified here)")
	case card.Declared:
		c.pass("the card declares the failure extension, and is not signed")
	case card.NoPlace:
		c.fail(undeclared+", and has no place for it", "in the agent's card, make capabilities an object, and its extensions a list")
	case card.Signed:
		c.fail(undeclared+"; it is signed, and so passes unpatched",
			"in a2a_failure's `card { }`, add `sign <key file> <kid>` to sign the patched card, or `signed strip` to drop the signatures")
	case hasDirective && isWellKnown:
		c.fail(undeclared+", though calls go through a2a_failure", "see that the directive's matcher and route also take in "+cardPath)
	case hasDirective:
		c.fail(undeclared+", since it is not at a well-known path", fixPath)
	case isWellKnown:
		c.fail(undeclared, fixDirective)
	default:
		c.fail(undeclared, fixDirective+"; and "+fixPath)
	}
}

// nameOf tells an interface from the others at its address.
func nameOf(in cardpatch.Interface, address string) string {
	name := in.Binding
	if in.Version == a2a.V10 {
		name += " 1.0"
	}
	name += " at " + cmp.Or(address, "an empty URL")
	if in.Tenant != "" {
		name += ", tenant " + in.Tenant + ","
	}
	return printable(name)
}

func (c *checkup) checkInterface(in cardpatch.Interface, p probe, declared bool) {
	name := nameOf(in, in.URL)
	_, isHTTP := in.HTTPBinding()
	switch {
	case c.site.serves(in) && !p.isRebased:
		c.pass(name + " is on the checked URL's origin")
	case isHTTP:
		base := c.site.origin() + p.mount
		finding := " is not an absolute URL, which most clients need"
		fix := fmt.Sprintf("in a2a_failure's `card { }` add `public_url %s` and remove any `keep_urls`; "+
			"if that is done, add `map_url <the start of this address> <what it should be>`", base)
		if strings.Contains(in.URL, "://") {
			finding = " does not lead through " + base
			fix = "if callers use that address, check it instead; if not, " + fix
		}
		if !declared {
			fix = "have the card patched first, as above, which may be enough; then, " + fix
		}
		c.fail(name+finding, fix)
	default:
		c.fail(name+" does not lead through "+c.site.base.Host,
			fmt.Sprintf("proxy it through Caddy, with an h2c:// upstream for gRPC, and in a2a_failure's `card { }` add `map_url %s %s`", printable(in.URL), hostPort(c.site.base)))
	}
}

func (c *checkup) checkErrors(probes []probe) {
	tried := false
	for _, p := range probes {
		tried = tried || p.finding != ""
		switch {
		case p.fix != "":
			c.fail(p.finding, p.fix)
		case p.finding != "":
			c.pass(p.finding)
		}
	}
	if !tried {
		_, _ = fmt.Fprintln(c.out, "skip  errors were not tried, since the card has no HTTP interface")
	}
}
