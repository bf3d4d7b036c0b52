package attempt_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/attempt"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory/memorytest"
)

const chunked = -1

func open(source io.Reader, length int, tap attempt.Tap, pool *memory.Pool) *attempt.Replay {
	body := new(attempt.Replay)
	body.Open(&http.Request{Body: io.NopCloser(source), ContentLength: int64(length)}, tap, pool)
	return body
}

func expectBody(t *testing.T, r io.Reader, want string, wantErr error) {
	t.Helper()
	if got, err := io.ReadAll(r); string(got) != want || !errors.Is(err, wantErr) {
		t.Fatalf("read %d bytes (%.20q), %v; want %d, %v", len(got), got, err, len(want), wantErr)
	}
}

// recordingTap remembers what it is shown.
type recordingTap struct {
	bytes.Buffer
	refuses bool
}

func (tap *recordingTap) Scan(p []byte) bool {
	tap.Write(p)
	return !tap.refuses
}

func TestWhatIsKept(t *testing.T) {
	for name, c := range map[string]struct {
		size, limit int
		memory      int64
		refuses     bool
		err         error
		want        a2a.Keeping
	}{
		"empty":                {limit: 10, want: a2a.Whole},
		"at the limit":         {size: 1000, limit: 1000, want: a2a.Whole},
		"past the limit":       {size: 1001, limit: 1000, want: a2a.NotKept},
		"small with no memory": {size: 10_000, limit: 1 << 20, want: a2a.Whole},
		"within max_memory":    {size: 200_000, limit: 1 << 20, memory: 300_000, want: a2a.Whole},
		"past max_memory":      {size: 200_000, limit: 1 << 20, memory: 100_000, want: a2a.NoMemory},
		"refused by the tap":   {size: 100, limit: 1000, refuses: true, want: a2a.NotKept},
		"broken upload":        {size: 100, limit: 1000, err: io.ErrUnexpectedEOF, want: a2a.NotKept},
	} {
		t.Run(name, func(t *testing.T) {
			for _, length := range []int{c.size, chunked} {
				synctest.Test(t, func(t *testing.T) {
					text, pool := strings.Repeat("x", c.size), memorytest.NewPool(c.memory)
					source := io.Reader(strings.NewReader(text))
					if c.err != nil {
						source = io.MultiReader(source, iotest.ErrReader(c.err))
					}
					body := open(source, length, &recordingTap{refuses: c.refuses}, pool)
					if length != 0 { // With no body there is nothing to read ahead.
						body.ReadAhead(c.limit)
					}
					if got := body.Keeping(); got != c.want || pool.Used.Load() > c.memory {
						t.Errorf("length %d: keeping %d, with %d bytes counted", length, got, pool.Used.Load())
					}
					expectBody(t, body.Reader(), text, c.err)
					if body.End(); pool.Used.Load() != 0 {
						t.Errorf("length %d: %d bytes are still counted", length, pool.Used.Load())
					}
				})
			}
		})
	}
}

func TestReleaseFreesWhatHasBeenSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 2 << 20
		text, pool := strings.Repeat("x", size), memorytest.NewPool(2*size)
		body := open(strings.NewReader(text), size, nil, pool)
		body.ReadAhead(size)
		stale, latest := body.Reader(), body.Reader()
		expectBody(t, io.LimitReader(latest, size/2), text[:size/2], nil)
		kept := pool.Used.Load()
		body.Release()
		if left := pool.Used.Load(); kept < size*9/10 || left < size*4/10 || left > size*7/10 {
			t.Errorf("counted %d bytes before Release, and %d after", kept, left)
		}
		expectBody(t, stale, "", http.ErrBodyReadAfterClose)
		if expectBody(t, latest, text[size/2:], nil); pool.Used.Load() != 0 {
			t.Errorf("%d bytes are counted after all were sent", pool.Used.Load())
		}
	})
}

func TestAWholeBodyOutlivesACopyAndEnd(t *testing.T) {
	body := open(strings.NewReader("body"), 4, nil, nil)
	body.ReadAhead(10)
	reader, copied := body.Reader(), new(strings.Builder)
	if _, err := io.Copy(copied, reader); err != nil || copied.String() != "body" {
		t.Errorf("copied %q, %v", copied, err)
	}
	body.End()
	expectBody(t, reader, "body", nil)
}

// stalling returns an upload that sends "early", and "late" a minute after.
func stalling() io.Reader {
	r, w := io.Pipe()
	go func() {
		_, _ = io.WriteString(w, "early")
		time.Sleep(time.Minute)
		_, _ = io.WriteString(w, "late")
		_ = w.Close()
	}()
	return r
}

func TestAStalledUploadIsNotAwaited(t *testing.T) {
	readAhead := func(_ *testing.T, body *attempt.Replay) { body.ReadAhead(100) }
	for name, c := range map[string]struct {
		length         int
		deadline, want time.Duration
		wait           func(*testing.T, *attempt.Replay)
	}{
		"chunked":           {chunked, 0, time.Second, readAhead},
		"with a length":     {9, 0, time.Second, readAhead},
		"an early deadline": {9, time.Millisecond, time.Millisecond, readAhead},
		"then Drain": {chunked, 0, 2 * time.Second, func(_ *testing.T, body *attempt.Replay) {
			body.ReadAhead(100)
			body.Drain()
		}},
		"then a read up to the deadline": {chunked, 5 * time.Second, 5 * time.Second, func(t *testing.T, body *attempt.Replay) {
			body.ReadAhead(100)
			expectBody(t, body.Reader(), "early", context.Canceled)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				body, start := open(stalling(), c.length, nil, nil), time.Now()
				if c.deadline != 0 {
					body.SetDeadline(start.Add(c.deadline))
				}
				if c.wait(t, body); time.Since(start) != c.want || body.Keeping() != a2a.SoFar || !body.Unfinished() {
					t.Errorf("waited %v, keeping %d, unfinished: %t", time.Since(start), body.Keeping(), body.Unfinished())
				}
				body.SetDeadline(time.Time{})
				expectBody(t, body.Reader(), "earlylate", nil)
				expectBody(t, body.Reader(), "earlylate", nil)
				if body.Keeping() != a2a.Whole || body.Unfinished() {
					t.Errorf("at the end: keeping %d, unfinished: %t", body.Keeping(), body.Unfinished())
				}
			})
		})
	}
}

func TestDrainShowsTheTapEverythingAndKeepsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		text, tap, pool := strings.Repeat("0123456789", 50_000), new(recordingTap), memorytest.NewPool(1<<20)
		body := open(strings.NewReader(text), chunked, tap, pool)
		body.ReadAhead(100_000)
		if body.Drain(); tap.String() != text || body.Unfinished() || pool.Used.Load() != 0 {
			t.Errorf("the tap saw %d bytes, and %d are counted", tap.Len(), pool.Used.Load())
		}
	})
}

// unevenReader shortens each read by chance, and stalls in one of every stallOdds, unless that is zero.
type unevenReader struct {
	io.Reader
	random    *rand.Rand
	stallOdds int
}

func (r unevenReader) Read(p []byte) (int, error) {
	if r.stallOdds > 0 && r.random.IntN(r.stallOdds) == 0 {
		time.Sleep(1500 * time.Millisecond)
	}
	return r.Reader.Read(p[:min(len(p), 1+r.random.IntN(1<<r.random.IntN(17)))])
}

func TestEveryReaderGetsTheBodyWhateverTheReadSizes(t *testing.T) {
	content := make([]byte, 1<<17)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	for seed := range uint64(300) {
		synctest.Test(t, func(t *testing.T) {
			defer func() {
				if t.Failed() {
					t.Log("seed", seed)
				}
			}()
			random, tap, pool := rand.New(rand.NewPCG(seed, 0)), new(recordingTap), memorytest.NewPool(1<<20)
			text := string(content[:1+random.IntN(1<<random.IntN(18))])
			limit, length := 1+random.IntN(2*len(text)), []int{len(text), chunked}[seed%2]
			source := io.Reader(strings.NewReader(text))
			if seed%3 == 0 {
				source = iotest.DataErrReader(source)
			}
			body := open(unevenReader{source, rand.New(rand.NewPCG(seed, 1)), 20}, length, tap, pool)
			body.ReadAhead(limit)
			if len(text) <= limit {
				part := random.IntN(len(text))
				expectBody(t, io.LimitReader(unevenReader{body.Reader(), random, 0}, int64(part)), text[:part], nil)
				expectBody(t, unevenReader{body.Reader(), random, 0}, text, nil)
			}
			last := body.Reader()
			if random.IntN(2) == 0 {
				body.Release()
			}
			expectBody(t, unevenReader{last, random, 0}, text, nil)
			if body.End(); tap.String() != text || (body.Keeping() == a2a.Whole) != (len(text) <= limit) || pool.Used.Load() != 0 {
				t.Errorf("of %d bytes the tap saw %d; keeping %d, with %d counted", len(text), tap.Len(), body.Keeping(), pool.Used.Load())
			}
		})
	}
}

func (*recordingTap) Refuses() bool { return false }
