package integration

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/client"
)

// pages returns the text of each file that a pattern matches, from the top of the repository.
func pages(t *testing.T, patterns ...string) map[string]string {
	t.Helper()
	texts := map[string]string{}
	for _, pattern := range patterns {
		files, err := filepath.Glob("../" + pattern)
		must(t, err)
		equal(t, pattern+" exists", len(files) > 0, true)
		for _, file := range files {
			content, err := os.ReadFile(file)
			must(t, err)
			texts[file] = string(content)
		}
	}
	return texts
}

var caddyfileBlock = regexp.MustCompile("(?s)```caddyfile\n(.*?)```")

var upstreamInJSON = regexp.MustCompile(`"dial":"([^"]*)"|"dynamic_upstreams":\{"name":"([^"]*)"`)

// requireLoopbackUpstreams keeps a test from calling a host that a page names as an example.
func requireLoopbackUpstreams(t *testing.T, caddyfile string) {
	t.Helper()
	withPorts := strings.NewReplacer("{$PORT}", "1", "{$PORT2}", "2").Replace(caddyfile)
	adapted, err := command(t, withPorts, "adapt", "--adapter", "caddyfile", "--config", "-")
	if err != nil {
		t.Fatalf("%v: %s", err, adapted)
	}
	for _, match := range upstreamInJSON.FindAllStringSubmatch(adapted, -1) {
		if upstream := match[1] + match[2]; !strings.HasPrefix(upstream, "127.0.0.1") {
			t.Fatalf("the test has no stand-in for %s", upstream)
		}
	}
}

func TestEachGuidesCaddyfilesServeARealAgent(t *testing.T) {
	t.Parallel()
	const listen = "http://127.0.0.1:{$PORT}"
	agent := startAgent(t, "go-2").HTTP
	onLoopback := strings.NewReplacer("agents.example.com", listen, "http://localhost:8080", listen, "localhost:9999", agent, "agent1:9999", agent, "agent2:9999", agent,
		"reverse_proxy /hooks* https://app.example.com", "reverse_proxy /hooks* "+agent, "http://caddy.internal:8081", "http://pushes.localhost:{$PORT}",
		"https://api.openai.com", agent, ":8082", ":{$PORT2}",
		"billing-headless.agents.svc.cluster.local 9999", strings.Replace(agent, ":", " ", 1))
	env := []string{"RECOVER_SECRET=" + strings.Repeat("s", 32), "DATABASE_URL=postgres://caddy@" + startMock(t, http.NotFound) + "/a2a"}
	for file, text := range pages(t, "README.md", "docs/guides/*.md") {
		blocks := caddyfileBlock.FindAllStringSubmatch(text, -1)
		equal(t, file+" has a Caddyfile, or is about an example", len(blocks) > 0 || strings.Contains(text, "examples/production.Caddyfile"), true)
		for _, block := range blocks {
			caddyfile := onLoopback.Replace(block[1])
			requireLoopbackUpstreams(t, caddyfile)
			proxy := startCaddy(t, caddyfile, env...)
			result := call(t, client.Request{SDK: "go-2", Binding: client.JSONRPC, BaseURL: proxy.URL, Operation: client.Send, Text: "fail " + outOfCredit})
			want := "budget-exhausted"
			if strings.Contains(block[1], "dry_run") {
				want = ""
			}
			equal(t, file, result.State+" "+result.Class, "failed "+want)
			proxy.Stop()
		}
	}
}

func TestEachLinkInTheDocsLeadsSomewhere(t *testing.T) {
	t.Parallel()
	link, heading, notInAnchors := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`), regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	texts := pages(t, "*.md", "classify/*.md", "docs/*.md", "docs/guides/*.md")
	for file, text := range texts {
		prose := regexp.MustCompile("(?s)```.*?```").ReplaceAllString(text, "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			target := file
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(file), match[1])
			}
			_, err := os.Stat(target)
			anchors := []string{""}
			for _, title := range heading.FindAllStringSubmatch(texts[target], -1) {
				anchors = append(anchors, strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
			}
			equal(t, file+" "+match[0], err == nil && slices.Contains(anchors, match[2]), true)
		}
	}
}
