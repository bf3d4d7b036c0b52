package a2afailure

import (
	"cmp"
	"slices"

	"github.com/caddyserver/caddy/v2"

	"github.com/a2a-failure/caddy-a2a-failure/internal/admin"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
)

// adminRoutes adds /a2a_failure/status, /a2a_failure/tasks, /a2a_failure/task and /a2a_failure/stop to the admin API.
type adminRoutes struct{}

// CaddyModule implements [caddy.Module].
func (adminRoutes) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "admin.api.a2a_failure", New: func() caddy.Module { return new(adminRoutes) }}
}

// Routes implements [caddy.AdminRouter].
func (adminRoutes) Routes() []caddy.AdminRoute {
	return admin.API{Supervisors: supervisors, Statuses: statuses}.Routes()
}

// statuses returns the status of each agent, in the order of their names.
func statuses() []observe.Status {
	all := []observe.Status{}
	pool.Range(func(key, value any) bool {
		if name, isBoard := key.(boardKey); isBoard {
			all = append(all, value.(*observe.Board).Status(string(name)))
		}
		return true
	})
	slices.SortFunc(all, func(a, b observe.Status) int { return cmp.Compare(a.Agent, b.Agent) })
	return all
}

// supervisors returns one supervisor for each name and store that recover uses, always in the same order.
func supervisors() (all []*recovery.Supervisor) {
	pool.Range(func(_, value any) bool {
		if group, ok := value.(*pooledGroup); ok {
			all = append(all, group.Supervisors()...)
		}
		return true
	})
	slices.SortStableFunc(all, func(a, b *recovery.Supervisor) int { return cmp.Compare(a.Ledger.Name, b.Ledger.Name) })
	return all
}

var _ caddy.AdminRouter = adminRoutes{}
