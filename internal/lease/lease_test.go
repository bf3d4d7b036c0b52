package lease_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/lease"
)

func TestStopWaitsForARenewalAndNoneFollows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var renewals int
		stop := lease.Lease{Renewal: 5 * time.Second}.Keep(func() {
			time.Sleep(2 * time.Second)
			renewals++
		})
		time.Sleep(11 * time.Second)
		stop()
		if renewals != 2 {
			t.Errorf("%d renewals had ended when stop returned, want 2", renewals)
		}
		time.Sleep(time.Minute)
		if renewals != 2 {
			t.Errorf("%d renewals were made in all, want 2", renewals)
		}
	})
}
