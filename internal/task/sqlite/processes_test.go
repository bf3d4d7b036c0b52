//go:build unix

package sqlite_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/sqlite"
)

// These tests run this program again, as a process that uses the store under a root.
const (
	rootVariable    = "SQLITE_TEST_ROOT"
	maxSizeVariable = "SQLITE_TEST_MAX_FILE_SIZE"
)

func TestMain(m *testing.M) {
	if root := os.Getenv(rootVariable); root != "" {
		countUp(root)
	}
	os.Exit(m.Run())
}

// countUp adds one to a counter again and again, and prints each number once the store has taken it. It prints an error and exits.
func countUp(root string) {
	if size, err := strconv.ParseUint(os.Getenv(maxSizeVariable), 10, 31); err == nil {
		limit := new(syscall.Rlimit)
		_, _ = fmt.Sscan(fmt.Sprint(size, size), &limit.Cur, &limit.Max) // Their type differs between systems.
		_ = syscall.Setrlimit(syscall.RLIMIT_FSIZE, limit)
	}
	fmt.Println("opening")
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	store := sqlite.Open(options(root, zap.NewNop()))
	var err error
	for err == nil {
		var old []byte
		var isSwapped bool
		old, err = store.Get(ctx, keyOf("counter"))
		count, _ := strconv.Atoi(string(old))
		if err == nil {
			isSwapped, err = store.Swap(ctx, keyOf("counter"), old, task.Item{Value: []byte(strconv.Itoa(count + 1)), Expires: time.Now().Add(time.Hour)})
		}
		if isSwapped {
			fmt.Println(count + 1)
			time.Sleep(time.Millisecond) // The other process gets its turn.
		}
	}
	cancel()
	fmt.Println(err)
	os.Exit(1)
}

// runAndKill returns what a process has printed after "opening". It is killed a while after that line, unless it exits first.
func runAndKill(t *testing.T, after time.Duration, variables ...string) []string {
	process := exec.CommandContext(t.Context(), os.Args[0])
	process.Env = append(os.Environ(), variables...)
	output, err := process.StdoutPipe()
	if err == nil {
		err = process.Start()
	}
	if err != nil {
		t.Error(err)
		return nil
	}
	var lines []string
	scanner := bufio.NewScanner(output)
	scanner.Scan()
	defer time.AfterFunc(after, func() { _ = process.Process.Kill() }).Stop()
	for scanner.Scan() {
		lines = append(lines, scanner.Text())
	}
	_ = process.Wait() // It never ends well.
	return lines
}

func counterIn(t *testing.T, root string) int {
	value, err := open(t, root).Get(t.Context(), keyOf("counter"))
	must(t, err)
	count, _ := strconv.Atoi(string(value))
	return count
}

func TestTwoProcessesThatAreKilledAgainAndAgainLoseNoFileAndNoWrite(t *testing.T) {
	const files, leastWrites = 2000, 200
	root := t.TempDir()
	content := claimUntil("owner", time.Now().Add(time.Hour))
	for i := range files {
		plantFile(t, root, keyOf(strconv.Itoa(i)), content)
	}
	var mu sync.Mutex
	acknowledged := map[int]bool{}
	var greatest int
	needsMore := func(lines []string) bool {
		mu.Lock()
		defer mu.Unlock()
		for _, line := range lines {
			number, err := strconv.Atoi(line)
			if err != nil || acknowledged[number] {
				t.Errorf("a process printed %q, which is an error or has been acknowledged before", line)
			}
			acknowledged[number] = true
			greatest = max(greatest, number)
		}
		return len(acknowledged) < leastWrites && !t.Failed()
	}
	var both sync.WaitGroup
	for seed := range uint64(2) {
		both.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			var lines []string
			// Each lives a little longer, so that the kills fall all through the taking in of the files.
			for kills := 0; needsMore(lines) || kills < 15 && !t.Failed(); kills++ {
				lines = runAndKill(t, time.Duration(1+random.IntN(10*(kills+1)))*time.Millisecond, rootVariable+"="+root)
			}
		})
	}
	both.Wait()
	if count := counterIn(t, root); count < greatest {
		t.Errorf("the counter is %d, and %d was acknowledged", count, greatest)
	}
	items, err := open(t, root).List(t.Context(), task.Key{Name: "agent", Kind: task.Claims}, 2*files)
	must(t, err)
	var whole int
	for _, item := range items {
		if bytes.Equal(item.Value, content) {
			whole++
		}
	}
	if whole != files {
		t.Errorf("%d of %d files are in the database", whole, files)
	}
}

func TestAWriteThatTheDiskRefusesIsAnErrorAndLosesNoOther(t *testing.T) {
	root := t.TempDir()
	lines := runAndKill(t, time.Minute, rootVariable+"="+root, maxSizeVariable+"=200000")
	if len(lines) < 2 || !strings.Contains(lines[len(lines)-1], fileIn(root)+": disk I/O error") {
		t.Fatalf("the process printed %q", lines)
	}
	if count := counterIn(t, root); count != len(lines)-1 {
		t.Errorf("the counter is %d after %d writes were acknowledged", count, len(lines)-1)
	}
}
