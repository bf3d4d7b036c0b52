package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/cardpatch"
	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/wire/a2ajson"
)

// probe is what came of asking an interface for a task that no agent has.
type probe struct {
	// finding is empty if the interface was not asked, and fix if all is well.
	finding, fix string
	// reachedAgent says that the answer was an A2A error; throughDirective, that it had our header.
	reachedAgent, throughDirective bool
	// isRebased says that the interface was asked under mount, and not at the card's address for it.
	isRebased bool
	mount     string
}

// probeAll returns a probe for each interface. Of those that lead elsewhere only the first is
// asked, on the site: that shows whether errors would be classified once the card is right.
func (s *site) probeAll(ctx context.Context, interfaces []cardpatch.Interface) []probe {
	probes := make([]probe, len(interfaces))
	askedAny := false
	for i, in := range interfaces {
		switch _, isHTTP := in.HTTPBinding(); {
		case !isHTTP:
			continue
		case s.serves(in):
			probes[i] = s.ask(ctx, in, in.URL)
			if !probes[i].reachedAgent {
				// The address may only lack the mount.
				if rebased := s.askUnderMounts(ctx, in); rebased.reachedAgent {
					probes[i] = rebased
				}
			}
		case askedAny:
			probes[i].mount = s.mounts(pathOf(in.URL))[0]
		default:
			probes[i] = s.askUnderMounts(ctx, in)
		}
		askedAny = true
	}
	return probes
}

// askUnderMounts returns the first probe that reaches an agent, or else the first of all.
func (s *site) askUnderMounts(ctx context.Context, in cardpatch.Interface) (first probe) {
	for _, mount := range s.mounts(pathOf(in.URL)) {
		p := s.ask(ctx, in, s.origin()+mount+pathOf(in.URL))
		p.isRebased = true
		p.mount = mount
		if p.reachedAgent {
			return p
		}
		first = cmp.Or(first, p)
	}
	return first
}

// mounts returns the prefixes of the card's directory, at one of which the agent's root must be.
// The first is the likeliest: it leaves out the longest ending with which the agent's own path starts.
func (s *site) mounts(agentPath string) []string {
	directory := s.base.EscapedPath()
	mounts := []string{directory}
	for mount := directory; mount != ""; {
		mount, _ = path.Split(mount)
		mount = strings.TrimSuffix(mount, "/")
		mounts = append(mounts, mount)
		if strings.HasPrefix(agentPath+"/", directory[len(mount):]+"/") {
			mounts[len(mounts)-1] = mounts[0]
			mounts[0] = mount
		}
	}
	return mounts
}

func pathOf(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return "/"
	}
	return "/" + strings.TrimPrefix(parsed.EscapedPath(), "/")
}

func (s *site) ask(ctx context.Context, in cardpatch.Interface, address string) probe {
	subject := "a missing task by " + nameOf(in, address)
	binding, _ := in.HTTPBinding()
	call := a2a.Call{Dialect: binding, Version: in.Version, Tenant: in.Tenant, TaskID: "a2a-failure-check-" + rand.Text()}
	request, err := a2ajson.GetTaskRequest(ctx, call, address)
	if err != nil {
		return probe{finding: subject + " could not be asked for: " + err.Error(), fix: "correct the interface's URL in the agent's card"}
	}
	answer, err := s.do(request)
	if err != nil {
		return probe{finding: subject + " got no answer: " + err.Error(), fix: "see that Caddy routes this path to the agent"}
	}
	var failure a2a.Failure
	exchange := a2a.Response{Classifier: new(classify.Classifier), Limits: frame.Limits{Hold: maxAnswer, Max: maxAnswer}, Status: answer.status}
	// An answer that cannot be read has no error, which is reported below.
	_ = findFailures(exchange, answer, func(found a2a.Failure) { failure = cmp.Or(failure, found) })
	class := printable(answer.header.Get("Failure-Class"))
	p := probe{reachedAgent: failure.IsError && !failure.Foreign, throughDirective: class != ""}
	if failure.Source == classify.SourceAgent {
		class = string(failure.Class)
	}
	switch {
	case answer.status == http.StatusUnauthorized || answer.status == http.StatusForbidden:
		p.finding = fmt.Sprintf("was refused with HTTP %d", answer.status)
		p.fix = `pass credentials with --header "Authorization: …"`
	case !p.reachedAgent:
		p.finding = fmt.Sprintf("got HTTP %d and no A2A error", answer.status)
		p.fix = "see that the agent is up, and that Caddy routes this path to it"
	case class == "":
		p.finding = "came back without a class"
		p.fix = fixDirective
	case class == string(classify.Transient):
		p.finding = "came back as transient: " + printable(failure.Text)
		p.fix = "see that the agent is up, and that reverse_proxy has its address"
	default:
		p.finding = "came back as " + class
	}
	p.finding = subject + " " + p.finding
	return p
}
