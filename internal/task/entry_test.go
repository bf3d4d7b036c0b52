package task_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

func TestAStallIsWrittenAsItsSampleAndExpires(t *testing.T) {
	scenario(t, "", func(t *testing.T, f *fixture) {
		want := task.Stall{Context: task.Digest("c"), IsConfirmed: true}
		if _, err := f.UpdateStall(t.Context(), id, time.Second, func(task.Stall) task.Stall { return want }); err != nil {
			t.Fatal(err)
		}
		stored, _ := f.Store.Get(t.Context(), task.KeyOf(f.Name, task.Stalls, id))
		if got, err := f.Stall(t.Context(), id); got != want || err != nil || string(stored) != sample(t, "stall-v2.json") {
			t.Errorf("got %+v, %v, from %s", got, err, stored)
		}
		time.Sleep(keep + time.Second)
		if got, err := f.Stall(t.Context(), id); got != (task.Stall{}) || err != nil {
			t.Errorf("got %+v, %v after it had expired", got, err)
		}
	})
}

func TestAClaimIsWrittenAsItsSample(t *testing.T) {
	scenario(t, "", func(t *testing.T, f *fixture) {
		want := task.Claim{Owner: "OWNER", Message: "m", Route: "r", State: task.NamedTask, TaskID: "t", Upstream: "agent:9999", HasFailed: true}
		_, writeErr := f.UpdateClaim(t.Context(), id, time.Second, time.Hour, func(task.Claim) task.Claim { return want })
		stored, _ := f.Store.Get(t.Context(), task.KeyOf(f.Name, task.Claims, id))
		got, err := f.Claim(t.Context(), id, time.Second)
		if got != want || writeErr != nil || err != nil || string(stored) != sample(t, "claim-v2.json") {
			t.Errorf("got %+v, %v and %v, from %s", got, writeErr, err, stored)
		}
	})
}

func TestAStoryAndAMarkAreWrittenAsTheirSamples(t *testing.T) {
	scenario(t, "", func(t *testing.T, f *fixture) {
		run := task.Run{Number: 1, TaskID: "t", Upstream: "agent:9999", Began: epoch, Ended: epoch, Class: "transient", Rule: "rate-limit"}
		story := task.Story{ID: "t", MessageID: "m", ContextID: "c", Runs: []task.Run{run}, End: "failed", Reason: "max_wait", Ended: epoch}
		mark := task.Active{ID: "t", Due: epoch, Story: &task.Story{ID: "t", Runs: []task.Run{}}, IsStopped: true}
		_, storyErr := f.UpdateStory(t.Context(), id, func(task.Story) task.Story { return story })
		_, markErr := f.UpdateActive(t.Context(), id, 0, func(task.Active) task.Active { return mark })
		for kind, name := range map[task.Kind]string{task.Stories: "story-v2.json", task.Actives: "active-v2.json"} {
			if stored, _ := f.Store.Get(t.Context(), task.KeyOf(f.Name, kind, id)); string(stored) != sample(t, name) {
				t.Errorf("%s: got %s, %v and %v", name, stored, storyErr, markErr)
			}
		}
		read, _ := f.Story(t.Context(), id)
		if marks, next, err := f.Actives(t.Context(), "", 1); !reflect.DeepEqual(marks, []task.Active{mark}) || !reflect.DeepEqual(read, story) || next != "" || err != nil {
			t.Errorf("got %+v, %+v, %q and %v", read, marks, next, err)
		}
	})
}
