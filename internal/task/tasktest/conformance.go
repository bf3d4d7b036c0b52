package tasktest

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// CheckStore tests what every [task.Store] must do. a and b are two processes' views of one that is empty.
func CheckStore(t *testing.T, a, b task.Store) {
	for name, test := range map[string]func(checker){
		"swap": checker.swap, "keys": checker.keys, "contention": checker.contention, "sweep": checker.sweep, "list": checker.list,
		"ended context": checker.endedContext,
	} {
		t.Run(name, func(t *testing.T) { test(checker{t, a, b}) })
	}
}

type checker struct {
	*testing.T
	a, b task.Store
}

func (c checker) key(id string) task.Key { return task.KeyOf(c.Name(), task.Records, id) }

// item is a record that expires after lifetime.
func item(id string, lifetime time.Duration) task.Item {
	expires := time.Now().Add(lifetime)
	return task.Item{Expires: expires, Value: fmt.Appendf(nil, `{"version":2,"public_id":%q,"current_id":"c","phase":"running","updated":%[2]q,"expires":%[2]q}`,
		id, expires.Format(time.RFC3339Nano))}
}

func (c checker) expectSwap(store task.Store, key task.Key, old []byte, next task.Item, want bool) {
	c.Helper()
	if got, err := store.Swap(c.Context(), key, old, next); got != want || err != nil {
		c.Errorf("swapping %q for %q: got %t and %v", old, next.Value, got, err)
	}
}

func (c checker) expectValue(key task.Key, want []byte) {
	c.Helper()
	if got, err := c.b.Get(c.Context(), key); !slices.Equal(got, want) || (got == nil) != (want == nil) || err != nil {
		c.Errorf("%s: got %q and %v, want %q", key.Path(), got, err, want)
	}
}

func (c checker) swap() {
	key := c.key("t")
	first := item("first", time.Hour)
	second := item("second", time.Hour)
	c.expectValue(key, nil)
	c.expectSwap(c.a, key, first.Value, second, false)
	c.expectSwap(c.a, key, nil, first, true)
	c.expectSwap(c.b, key, nil, second, false)
	c.expectSwap(c.b, key, second.Value, second, false)
	c.expectValue(key, first.Value)
	c.expectSwap(c.b, key, first.Value, second, true)
	c.expectValue(key, second.Value)
	for _, want := range []bool{true, false} {
		if existed, err := c.a.Delete(c.Context(), key); existed != want || err != nil {
			c.Errorf("deleting: got %t and %v, want %t", existed, err, want)
		}
	}
	c.expectValue(key, nil)
	c.expectSwap(c.a, key, second.Value, first, false)

	c.expectSwap(c.a, key, nil, first, true)
	c.expectSwap(c.b, key, second.Value, task.Item{}, false)
	c.expectValue(key, first.Value)
	c.expectSwap(c.b, key, first.Value, task.Item{}, true)
	c.expectValue(key, nil)
}

func (c checker) keys() {
	var keys []task.Key
	for _, name := range []string{"a", "A b", "a/../a", "..", ".", "é'; --"} {
		for _, kind := range task.Kinds() {
			keys = append(keys, task.KeyOf(name, kind, "t"))
		}
	}
	for _, key := range keys {
		c.expectSwap(c.a, key, nil, task.Item{Value: []byte(key.Path() + "\x00\xff"), Expires: time.Now().Add(time.Hour)}, true)
	}
	for _, key := range keys {
		c.expectValue(key, []byte(key.Path()+"\x00\xff"))
	}
}

func (c checker) contention() {
	const writers, writes = 8, 10
	key := c.key("counter")
	var all sync.WaitGroup
	for i := range writers {
		store := []task.Store{c.a, c.b}[i%2]
		all.Go(func() {
			for done := 0; done < writes; {
				old, err := store.Get(c.Context(), key)
				count, _ := strconv.Atoi(string(old))
				var swapped bool
				if err == nil {
					swapped, err = store.Swap(c.Context(), key, old, task.Item{Value: []byte(strconv.Itoa(count + 1)), Expires: time.Now().Add(time.Hour)})
				}
				if err != nil {
					c.Error(err)
					return
				}
				if swapped {
					done++
				}
			}
		})
	}
	all.Wait()
	c.expectValue(key, []byte(strconv.Itoa(writers*writes)))
}

func (c checker) sweep() {
	live := item("live", time.Hour)
	c.expectSwap(c.a, c.key("live"), nil, live, true)
	for _, id := range []string{"expired", "also expired"} {
		c.expectSwap(c.a, c.key(id), nil, item(id, -time.Minute), true)
	}
	if err := c.a.Sweep(c.Context()); err != nil {
		c.Error(err)
	}
	c.expectValue(c.key("expired"), nil)
	if items, err := c.b.List(c.Context(), task.Key{Name: c.Name(), Kind: task.Records}, 10); len(items) != 1 || string(items[0].Value) != string(live.Value) || err != nil {
		c.Errorf("left %q, and %v", items, err)
	}
}

func (c checker) list() {
	var want, got []task.Listed
	for i := range 7 {
		id := strconv.Itoa(i)
		stored := item(id, time.Hour)
		c.expectSwap(c.a, c.key(id), nil, stored, true)
		c.expectSwap(c.a, task.KeyOf(c.Name(), task.Sends, id), nil, stored, true)
		want = append(want, task.Listed{Digest: task.Digest(id), Value: stored.Value})
	}
	slices.SortFunc(want, func(a, b task.Listed) int { return strings.Compare(a.Digest, b.Digest) })
	after := task.Key{Name: c.Name(), Kind: task.Records}
	for _, size := range []int{3, 3, 1} {
		page, err := c.b.List(c.Context(), after, 3)
		if len(page) != size || err != nil {
			c.Fatalf("got a page of %d and %v, want %d", len(page), err, size)
		}
		got = append(got, page...)
		after.Digest = page[size-1].Digest
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		c.Errorf("got %q, want %q", got, want)
	}
}

func (c checker) endedContext() {
	ctx, cancel := context.WithCancel(c.Context())
	cancel()
	_, getErr := c.a.Get(ctx, c.key("t"))
	if swapped, swapErr := c.a.Swap(ctx, c.key("t"), nil, item("t", time.Hour)); getErr == nil || swapErr == nil || swapped {
		c.Errorf("a get gave %v, and a swap %t and %v", getErr, swapped, swapErr)
	}
}
