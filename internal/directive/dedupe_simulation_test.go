package directive

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/config"
)

// resend makes one copy of a job's keyed send through any replica. Its caller soon leaves.
func (j *job) resend(purpose string) {
	c := j.cluster
	p, relay := c.pick(j.home)
	ctx, leave := context.WithTimeout(context.WithValue(p.life, jobKey{}, j), c.upTo(10*time.Second, purpose))
	defer leave()
	method := sendMethods[c.intN(len(sendMethods), purpose)]
	callRPC(ctx, relay, p.network(j), method, withKey(j.messageID, `"`+testKey+j.messageID+`"`), func(h heard) {
		j.mu.Lock()
		defer j.mu.Unlock()
		if j.noteLocked(method + " hears " + h.text); h.taskID != "" && ctx.Err() == nil {
			j.require(j.publicID == "" || j.publicID == h.taskID, "two tasks for one key")
			j.publicID = h.taskID
			j.answers++
		}
	})
}

func TestNoKeyedSendRunsTwiceThroughARepeatInASimulation(t *testing.T) {
	for name, retry := range map[string]*config.Retry{"alone": nil, "recover": {Recover: &config.Recover{Secret: testSecret}}} {
		var answered, deaths, faults int
		for seed := range uint64(simulationSeeds) {
			t.Run(fmt.Sprint(name, ", seed ", seed), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					c := &cluster{t: t, seed: seed, hazards: hazards{death: 0.003, fault: 0.05}, config: config.Config{Deduplicate: new(config.Deduplicate), Retry: retry}}
					for _, j := range simulateRepeats(c) {
						if len(j.broken) > 0 {
							t.Errorf("%s\n%s", j.broken[0], strings.Join(j.history, "\n"))
						}
						answered += min(j.answers/2, 1)
					}
					c.mu.Lock()
					defer c.mu.Unlock()
					deaths, faults = deaths+c.deaths, faults+c.faults
				})
			})
		}
		if jobs := simulationSeeds * jobsPerSeed; answered < jobs/3 || deaths == 0 || faults == 0 {
			t.Errorf("%s: %d of %d jobs were answered more than once, with %d deaths and %d faults", name, answered, jobs, deaths, faults)
		}
	}
}

func simulateRepeats(c *cluster) map[string]*job {
	jobs := map[string]*job{}
	for i := range jobsPerSeed {
		jobs[fmt.Sprint(i)] = &job{cluster: c, messageID: fmt.Sprint(i), home: i, started: time.Now(), failures: c.intN(3, fmt.Sprint("failures", i))}
	}
	c.agent.plan = func(messageID string, earlier []*fakeRun) (time.Duration, string) {
		j := jobs[messageID]
		takes, outcome := j.planRun(earlier)
		j.mu.Lock()
		defer j.mu.Unlock()
		j.require(len(earlier) == 0 || c.config.Retry != nil, "a second run")
		return takes, outcome
	}
	var callers sync.WaitGroup
	for _, j := range jobs {
		for caller := range 3 {
			callers.Go(func() {
				for round := range 4 {
					purpose := fmt.Sprint(j.messageID, caller, round)
					time.Sleep(c.upTo(time.Duration(1+round*round*5)*time.Second, purpose))
					j.resend(purpose)
				}
			})
		}
	}
	callers.Wait()
	time.Sleep(time.Hour) // Abandoned storage calls return, and dead replicas give up their claims.
	return jobs
}
