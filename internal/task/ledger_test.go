package task_test

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/memory/memorytest"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/tasktest"
)

const (
	testSecret = "the secret of the sample in testdata"
	id         = "0b9f3c1e-public-task-id"
	keep       = 24 * time.Hour
)

var (
	errDisk = errors.New("disk full")
	// epoch is where synctest's clock starts, and when the samples were written.
	epoch      = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	sampleSend = task.Send{
		Method: "POST", Host: "agent.example", URL: "/a2a?tenant=\xff", Tally: task.Tally{Attempts: 2}, Saved: epoch,
		Header: http.Header{"Authorization": {"Bearer token"}, "X-Name": {"caf\xe9", "b"}},
		Body:   []byte("{\"text\":\n\"a prompt\"}"),
	}
)

type fixture struct {
	*task.Ledger
	storage *tasktest.Store
	mu      sync.Mutex
	// reports has the operation of each fault, and the place of each eviction.
	reports []string
}

// scenario runs test on a new ledger, with a fake clock.
func scenario(t *testing.T, secret string, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{storage: new(tasktest.Store)}
		report := func(what string) {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.reports = append(f.reports, what)
		}
		var err error
		f.Ledger, err = task.NewLedger(task.Options{
			Store: f.storage, Name: "billing", Secret: secret, Keep: keep, Memory: new(task.SendIndex), Pool: memorytest.NewPool(70_000),
			OnFault: func(operation string, _ error) { report(operation) }, OnEviction: func(where task.Place) { report(string(where)) },
		})
		if err != nil {
			t.Fatal(err)
		}
		test(t, f)
	})
}

func (f *fixture) wantReports(t *testing.T, want ...string) {
	t.Helper()
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Equal(f.reports, want) {
		t.Errorf("got the reports %q, want %q", f.reports, want)
	}
	f.reports = nil
}

func (f *fixture) on(operation string, action func() error) {
	f.storage.SetHook(func(_ context.Context, current, _ string) error {
		if current == operation {
			return action()
		}
		return nil
	})
}

func (f *fixture) plant(kind task.Kind, id, data string) (path string) {
	path = task.KeyOf("billing", kind, id).Path()
	f.storage.Plant(path, []byte(data))
	return path
}

func count(r task.Record) task.Record {
	r.Attempts++
	return r
}

func sample(t testing.TB, name string) string {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestARecordLastsForTheKeepOfItsWriter(t *testing.T) {
	scenario(t, "", func(t *testing.T, f *fixture) {
		got, err := f.Update(t.Context(), id, time.Second, func(r task.Record) task.Record { return r })
		if got != task.NewRecord(id) || err != nil || len(f.storage.Records()) != 0 {
			t.Fatalf("no change gave %+v, %v", got, err)
		}
		stored, err := f.Update(t.Context(), id, time.Second, count)
		if !stored.IsStored() || stored.Attempts != 1 || err != nil {
			t.Fatalf("got %+v, %v", stored, err)
		}
		f.Keep = time.Minute
		for _, step := range []struct {
			after time.Duration
			want  task.Record
		}{{keep, stored}, {time.Second, task.NewRecord(id)}} {
			time.Sleep(step.after)
			if got, err := f.Lookup(t.Context(), id); got != step.want || err != nil {
				t.Errorf("got %+v, %v, want %+v", got, err, step.want)
			}
		}
		if got, err := f.Update(t.Context(), id, time.Second, count); got.Attempts != 1 || err != nil {
			t.Errorf("after its expiry: got %+v, %v", got, err)
		}
		if _, err := f.Update(t.Context(), "\xff", time.Second, count); err == nil {
			t.Error("an id that JSON would alter was stored")
		}
		f.wantReports(t, "store")
	})
}

func TestTheSamplesOfEachFormatOpenWhole(t *testing.T) {
	first := task.Record{
		PublicID: id, CurrentID: "second", Tally: task.Tally{Attempts: 2, Accepted: 2, Waited: time.Minute},
		Phase: task.Waiting, Ending: task.Stopped, Due: epoch.Add(time.Second), Updated: epoch, Expires: epoch.Add(keep),
	}
	second, secondSend := first, sampleSend
	second.PublicContext, second.CurrentContext, second.MessageID, second.Upstream = "first-context", "second-context", "m", "agent:9999"
	second.Run, second.Latest, second.Claimant, second.Stopper, second.StopBy, second.Deadline = 1, 2, "c", "s", epoch.Add(time.Minute), epoch.Add(time.Hour)
	secondSend.Sender, secondSend.Route, secondSend.Upstream, secondSend.Tally = []byte("sender"), "route", "agent:9999", second.Tally
	for version, want := range map[string]struct {
		record task.Record
		send   task.Send
	}{"v1": {first, sampleSend}, "v2": {second, secondSend}} {
		scenario(t, testSecret, func(t *testing.T, f *fixture) {
			const path = "a2a_failure/billing/aliases/8e1a597fa94fe3aee373f5ce2e1c5c5ac3c352b3a0dbc1e249f801e24d447562"
			if got := f.plant(task.Records, id, sample(t, "alias-"+version+".json")); got != path {
				t.Errorf("records have moved to %s", got)
			}
			f.plant(task.Sends, id, sample(t, "send-"+version+".json"))
			if got, err := f.Lookup(t.Context(), id); got != want.record || err != nil {
				t.Errorf("%s: got %+v, %v", version, got, err)
			}
			if got, err := f.Saved(t.Context(), id); !reflect.DeepEqual(got, &want.send) || err != nil {
				t.Errorf("%s: got %+v, %v", version, got, err)
			}
		})
	}
	scenario(t, "", func(t *testing.T, f *fixture) {
		f.plant(task.Contexts, "first-context", sample(t, "context-v2.json"))
		if got, err := f.Context(t.Context(), "first-context"); got != "second-context" || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
		f.plant(task.Homes, "first-context", sample(t, "home-v2.json"))
		if got, err := f.Home(t.Context(), "first-context"); got.Upstream != "agent:9999" || err != nil {
			t.Errorf("got the upstream %q, %v", got.Upstream, err)
		}
	})
}

func TestAConversationThatGoesOnKeepsItsAlias(t *testing.T) {
	scenario(t, "", func(t *testing.T, f *fixture) {
		if err := f.SetContext(t.Context(), "c", "c", time.Second); err != nil || len(f.storage.Records()) != 0 {
			t.Errorf("a context that leads to itself left %q, and %v", f.storage.Records(), err)
		}
		_ = f.SetContext(t.Context(), "c", "d", time.Second)
		for range 5 {
			_ = f.RenewContext(t.Context(), "c", "another")
			_ = f.RenewContext(t.Context(), "c", "d")
			time.Sleep(keep / 2)
			if got, err := f.Context(t.Context(), "c"); got != "d" || err != nil {
				t.Fatalf("got %q, %v", got, err)
			}
		}
		time.Sleep(keep)
		if got, err := f.Context(t.Context(), "c"); got != "c" || err != nil {
			t.Errorf("after its expiry: got %q, %v", got, err)
		}
	})
}

func TestAnUnreadableRecordIsAnErrorAndStays(t *testing.T) {
	good := sample(t, "alias-v1.json")
	for _, data := range []string{
		"", "null", `{"version":1}`, good[:40],
		strings.Replace(good, `"version":1`, `"version":99`, 1),
		strings.Replace(good, id, "another", 1),
		strings.Replace(good, "waiting", "paused", 1),
	} {
		scenario(t, "", func(t *testing.T, f *fixture) {
			path := f.plant(task.Records, id, data)
			_, lookupErr := f.Lookup(t.Context(), id)
			_, updateErr := f.Update(t.Context(), id, time.Second, count)
			if !errors.Is(lookupErr, task.ErrUnreadable) || !errors.Is(updateErr, task.ErrUnreadable) || string(f.storage.Records()[path]) != data {
				t.Errorf("%q: %v, %v", data, lookupErr, updateErr)
			}
			f.wantReports(t, "decode", "decode")
		})
	}
}

func TestAnUnreadableSendIsAnErrorAndStays(t *testing.T) {
	good := sample(t, "send-v1.json")
	for name, c := range map[string]struct{ secret, id, data string }{
		"another secret":  {"another", id, good},
		"another task":    {testSecret, "another", good},
		"another version": {testSecret, id, strings.Replace(good, `"version":1`, `"version":99`, 1)},
		"altered":         {testSecret, id, strings.Replace(good, `"sealed":"`, `"sealed":"AAAA`, 1)},
		"cut":             {testSecret, id, good[:80]},
	} {
		scenario(t, c.secret, func(t *testing.T, f *fixture) {
			path := f.plant(task.Sends, c.id, c.data)
			if got, err := f.Saved(t.Context(), c.id); got != nil || !errors.Is(err, task.ErrUnreadable) {
				t.Errorf("%s: got %v, %v", name, got, err)
			}
			if f.Save(t.Context(), c.id, sampleSend) != task.InMemory || string(f.storage.Records()[path]) != c.data {
				t.Errorf("%s: overwritten", name)
			}
			f.wantReports(t, "decode", "decode")
		})
	}
}

func TestUpdatesOfOneRecordAreNeverLost(t *testing.T) {
	scenario(t, "", func(t *testing.T, f *fixture) {
		replica := *f.Ledger
		f.on("store", func() error { time.Sleep(time.Millisecond); return nil })
		var all sync.WaitGroup
		for i := range 100 {
			all.Go(func() { _, _ = []*task.Ledger{f.Ledger, &replica}[i%2].Update(t.Context(), id, time.Minute, count) })
		}
		all.Wait()
		if got, err := f.Lookup(t.Context(), id); got.Attempts != 100 {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}

func TestAFaultIsReportedOnceUnlessItsCallerHasLeft(t *testing.T) {
	for _, operation := range []string{"load", "store"} {
		scenario(t, "", func(t *testing.T, f *fixture) {
			f.on(operation, func() error { time.Sleep(10 * time.Millisecond); return errDisk })
			if _, err := f.Update(t.Context(), id, time.Second, count); !errors.Is(err, errDisk) {
				t.Errorf("%s: got %v", operation, err)
			}
			f.wantReports(t, operation)
			ctx, leave := context.WithTimeout(t.Context(), time.Millisecond)
			defer leave()
			if _, err := f.Update(ctx, id, time.Second, count); err == nil {
				t.Errorf("%s: no error", operation)
			}
			time.Sleep(time.Second)
			f.wantReports(t)
		})
	}
}

func TestASendLastsAnHourOrUntilItIsForgotten(t *testing.T) {
	for _, c := range []struct {
		secret, failing string
		where           task.Place
		faults          []string
	}{{"", "", task.InMemory, nil}, {testSecret, "", task.InStorage, nil}, {testSecret, "store", task.InMemory, []string{"store", "store"}}} {
		scenario(t, c.secret, func(t *testing.T, f *fixture) {
			f.on(c.failing, func() error { return errDisk })
			for _, end := range []func(){func() { f.Forget(t.Context(), id) }, func() { time.Sleep(time.Second) }} {
				want := sampleSend
				want.Saved = time.Now().UTC()
				if where := f.Save(t.Context(), id, sampleSend); where != c.where {
					t.Errorf("saved in %q, want %q", where, c.where)
				}
				for _, data := range f.storage.Records() {
					if c.where != task.InStorage || bytes.Contains(data, []byte("prompt")) {
						t.Errorf("stored %s", data)
					}
				}
				time.Sleep(time.Hour)
				for range 2 {
					got, err := f.Saved(t.Context(), id)
					if !reflect.DeepEqual(got, &want) {
						t.Fatalf("got %+v, %v", got, err)
					}
					got.Body[0], got.Header["X-Name"][0] = 'x', "x"
				}
				end()
				if got, err := f.Saved(t.Context(), id); got != nil || err != nil || f.Pool.Used.Load() != 0 {
					t.Errorf("got %+v, %v, and %d bytes", got, err, f.Pool.Used.Load())
				}
			}
			f.wantReports(t, c.faults...)
		})
	}
}

// kept returns those of the ids, one letter each, whose sends are saved.
func (f *fixture) kept(t *testing.T, ids string) (kept string) {
	for id := range strings.SplitSeq(ids, "") {
		if send, _ := f.Saved(t.Context(), id); send != nil {
			kept += id
		}
	}
	return kept
}

func TestSendsTakeHalfOfThePoolAndGoOldestFirst(t *testing.T) {
	scenario(t, "", func(t *testing.T, f *fixture) {
		calls := f.Pool.Lease(0)
		for _, step := range []struct {
			id          string
			size, calls int
			want        string
		}{
			{"a", 10_000, 0, "a"}, {"b", 10_000, 0, "ab"}, {"c", 10_000, 0, "abc"}, {"d", 10_000, 0, "bcd"},
			{"e", 36_000, 0, "bcd"}, {"f", 10_000, 45_000, "df"}, {"g", 10_000, 65_000, "df"},
		} {
			calls.Charge(step.calls)
			where := f.Save(t.Context(), step.id, task.Send{Body: make([]byte, step.size)})
			if got := f.kept(t, "abcdefg"); got != step.want || (where == task.InMemory) != strings.Contains(got, step.id) {
				t.Errorf("after %s went to %q, %q are kept, want %q", step.id, where, got, step.want)
			}
		}
		f.wantReports(t, "memory", "memory", "memory")

		// Another directive of the name finds them, and makes room only among its own.
		other := *f.Ledger
		other.Pool = memorytest.NewPool(30_000)
		other.Save(t.Context(), "h", task.Send{Body: make([]byte, 10_000)})
		other.Save(t.Context(), "i", task.Send{Body: make([]byte, 10_000)})
		if got := f.kept(t, "dfhi"); got != "dfi" {
			t.Errorf("%q are kept", got)
		}
	})
}

func TestSealedSendsAreHeldToTheSameShare(t *testing.T) {
	scenario(t, testSecret, func(t *testing.T, f *fixture) {
		for id := range strings.SplitSeq("abcde", "") {
			if where := f.Save(t.Context(), id, task.Send{Body: make([]byte, 10_000)}); where != task.InStorage {
				t.Errorf("%s went to %q", id, where)
			}
		}
		if got := f.kept(t, "abcde"); got != "de" || len(f.storage.Records()) != 2 || f.Pool.Used.Load() != 0 {
			t.Errorf("%q are kept, in %d files and %d bytes of memory", got, len(f.storage.Records()), f.Pool.Used.Load())
		}
		f.wantReports(t, "storage", "storage", "storage")
	})
}

func TestTheMemoryStoreConforms(t *testing.T) {
	store := new(tasktest.Store)
	tasktest.CheckStore(t, store, store)
}

func TestEveryStoredTimeIsByTheStoresClock(t *testing.T) {
	scenario(t, testSecret, func(t *testing.T, f *fixture) {
		f.storage.Offset = epoch.AddDate(-1, 0, 0).Sub(epoch)
		ctx := t.Context()
		soon := epoch.Add(time.Minute)
		story := task.Story{ID: id, Ended: soon, Runs: []task.Run{{Began: soon, Ended: soon}}}
		send := sampleSend
		send.Tally.Deadline = soon
		// Each is stored by the first call, and read back by the second.
		for range 2 {
			var isFirst bool
			record, _ := f.Update(ctx, id, time.Second, func(r task.Record) task.Record {
				isFirst = !r.IsStored()
				if isFirst {
					r.Due, r.StopBy, r.Deadline = soon, soon, soon
				}
				return r
			})
			claim, _ := f.UpdateClaim(ctx, id, time.Second, time.Hour, setIf(isFirst, task.Claim{Due: soon}))
			stall, _ := f.UpdateStall(ctx, id, time.Second, setIf(isFirst, task.Stall{CancelingUntil: soon}))
			mark, _ := f.UpdateActive(ctx, id, 0, setIf(isFirst, task.Active{Due: soon, Renewed: soon, Story: &story}))
			if isFirst {
				f.Save(ctx, id, send)
				_, _ = f.UpdateHome(ctx, id, func(string) string { return "agent:9999" })
			}
			saved, _ := f.Saved(ctx, id)
			home, _ := f.Home(ctx, id)
			got := []time.Time{record.Due, record.StopBy, record.Deadline, claim.Due, stall.CancelingUntil, mark.Due, mark.Renewed}
			if !reflect.DeepEqual(got, slices.Repeat([]time.Time{soon}, len(got))) || !reflect.DeepEqual(mark.Story, &story) || !reflect.DeepEqual(saved, &send) || !home.IsFresh {
				t.Errorf("got %v, %+v, %+v, and the home %+v", got, mark.Story, saved, home)
			}
		}
		for path, value := range f.storage.Records() {
			if bytes.Contains(value, []byte(`"2000-`)) || !bytes.Contains(value, []byte(`"1999-`)) {
				t.Errorf("%s has this machine's time: %s", path, value)
			}
		}
		f.wantReports(t)
	})
}

func setIf[Value any](isSet bool, value Value) func(Value) Value {
	return func(stored Value) Value {
		if isSet {
			return value
		}
		return stored
	}
}
