// Package admin serves the routes by which an operator sees how the agents are doing, and sees and stops recoveries.
//
// No answer has words of a caller or an agent, apart from ids. Start with [API].
package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2"

	"github.com/a2a-failure/caddy-a2a-failure/config"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
)

// The routes. RootPath answers whenever the module is there.
const (
	RootPath   = "/" + config.HandlerName
	StatusPath = RootPath + "/status"
	TasksPath  = RootPath + "/tasks"
	TaskPath   = RootPath + "/task"
	StopPath   = RootPath + "/stop"
)

const defaultLimit, maxLimit = 100, 1000

// Page is the answer of [TasksPath] and [TaskPath].
type Page struct {
	Tasks []recovery.Report `json:"tasks"`
	// Next, unless empty, is the value of after for the next page.
	Next string `json:"next,omitempty"`
}

// Stopped is the answer of [StopPath].
type Stopped struct {
	Stopped []string `json:"stopped"`
}

// Statuses is the answer of [StatusPath].
type Statuses struct {
	Agents []observe.Status `json:"agents"`
}

// API has the routes.
type API struct {
	// Supervisors returns one supervisor for each name and store, always in the same order.
	Supervisors func() []*recovery.Supervisor
	Statuses    func() []observe.Status
}

// Routes returns them for Caddy.
func (a API) Routes() []caddy.AdminRoute {
	return []caddy.AdminRoute{
		route(http.MethodGet, RootPath, func(*http.Request) ([]string, error) { return []string{StatusPath, TasksPath, TaskPath, StopPath}, nil }),
		route(http.MethodGet, StatusPath, func(*http.Request) (Statuses, error) { return Statuses{a.Statuses()}, nil }),
		route(http.MethodGet, TasksPath, a.tasks), route(http.MethodGet, TaskPath, a.task), route(http.MethodPost, StopPath, a.stop),
	}
}

func route[Answer Page | Stopped | Statuses | []string](method, path string, answer func(*http.Request) (Answer, error)) caddy.AdminRoute {
	return caddy.AdminRoute{Pattern: path, Handler: caddy.AdminHandlerFunc(func(w http.ResponseWriter, r *http.Request) error {
		if r.Method != method {
			return refuse(http.StatusMethodNotAllowed, "use "+method)
		}
		value, err := answer(r)
		if _, isRefusal := errors.AsType[caddy.APIError](err); isRefusal {
			return err
		} else if err != nil {
			return refuse(http.StatusServiceUnavailable, "the store failed: "+err.Error())
		}
		w.Header().Set("Content-Type", "application/json")
		return json.NewEncoder(w).Encode(value)
	})}
}

func refuse(status int, why string) error {
	return caddy.APIError{HTTPStatus: status, Err: errors.New(why)}
}

func (a API) supervisors() ([]*recovery.Supervisor, error) {
	if all := a.Supervisors(); len(all) > 0 {
		return all, nil
	}
	return nil, refuse(http.StatusNotFound, "this Caddy has no a2a_failure directive with recover, so it has no records; its log has each retry")
}

func (a API) tasks(r *http.Request) (Page, error) {
	query := r.URL.Query()
	limit := defaultLimit
	if query.Has("limit") {
		var err error
		limit, err = strconv.Atoi(query.Get("limit"))
		if err != nil || limit < 1 || limit > maxLimit {
			return Page{}, refuse(http.StatusBadRequest, "limit must be from 1 to 1000")
		}
	}
	return a.page(r.Context(), query.Get("after"), limit)
}

// page lists tasks until the page is full. A cursor is a supervisor's index, a dot, and that supervisor's own cursor.
func (a API) page(ctx context.Context, cursor string, limit int) (page Page, err error) {
	all, err := a.supervisors()
	if err != nil {
		return page, err
	}
	place, after, _ := strings.Cut(cursor, ".")
	i, err := strconv.Atoi(place)
	if cursor != "" && (err != nil || i < 0 || strings.Trim(after, "0123456789abcdef") != "") {
		return page, refuse(http.StatusBadRequest, "after must be the next of an earlier page")
	}
	for page.Tasks = []recovery.Report{}; i < len(all); {
		if len(page.Tasks) == limit {
			page.Next = fmt.Sprint(i, ".", after)
			break
		}
		var reports []recovery.Report
		reports, after, err = all[i].Recovering(ctx, after, limit-len(page.Tasks))
		if err != nil {
			return page, err
		}
		page.Tasks = append(page.Tasks, reports...)
		if after == "" {
			i++
		}
	}
	return page, nil
}

func (a API) task(r *http.Request) (page Page, err error) {
	id := r.URL.Query().Get("id")
	all, err := a.supervisors()
	for _, s := range all {
		report, err := s.Report(r.Context(), id)
		if err != nil {
			return page, err
		}
		if report.ID != "" {
			page.Tasks = append(page.Tasks, report)
		}
	}
	if err == nil && page.Tasks == nil {
		err = refuse(http.StatusNotFound, fmt.Sprintf("no record of a task %+.300q: give the task id that its caller has, or the messageId if it was given none; "+
			"a send that was never retried may be only in the log", id))
	}
	return page, err
}

func (a API) stop(r *http.Request) (Stopped, error) {
	query := r.URL.Query()
	result := Stopped{Stopped: []string{}}
	id := query.Get("id")
	if (id != "") == (query.Get("all") == "true") {
		return result, refuse(http.StatusBadRequest, "give either id or all=true")
	}
	all, err := a.supervisors()
	for _, s := range all {
		if id == "" {
			err = result.stopAll(r.Context(), s)
		} else {
			err = result.stop(r.Context(), s, id)
		}
		if err != nil {
			return result, fmt.Errorf("after %d were stopped: %w", len(result.Stopped), err)
		}
	}
	if err == nil && id != "" && len(result.Stopped) == 0 {
		err = refuse(http.StatusNotFound, fmt.Sprintf("no task %+.300q is being recovered", id))
	}
	return result, err
}

func (result *Stopped) stopAll(ctx context.Context, s *recovery.Supervisor) error {
	for after := ""; ; {
		reports, next, err := s.Recovering(ctx, after, maxLimit)
		for i := 0; i < len(reports) && err == nil; i++ {
			err = result.stop(ctx, s, reports[i].ID)
		}
		if err != nil || next == "" {
			return err
		}
		after = next
	}
}

func (result *Stopped) stop(ctx context.Context, s *recovery.Supervisor, id string) error {
	var reporter observe.Call
	reporter.Begin(ctx, observe.New(s.Ledger.Name, caddy.Log().Named("http.handlers."+config.HandlerName)))
	reporter.Task(id)
	isStopped, err := s.Stop(ctx, id, &reporter)
	if isStopped && err == nil {
		result.Stopped = append(result.Stopped, id)
	}
	return err
}
