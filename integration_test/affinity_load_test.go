package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/tidwall/gjson"
)

const storePassword = "hunter2"

// clusterCaddyfile has the global option from line 2, and the policy on line 8 if that option takes three lines.
func clusterCaddyfile(global, policy string) string {
	return fmt.Sprintf("{\n%s\n}\nhttp://127.0.0.1:8080 {\nreverse_proxy 127.0.0.1:1 127.0.0.1:2 {\nlb_policy %s\n}\na2a_failure\n}\n", global, policy)
}

func storeBlock(line string) string { return "a2a_failure {\n" + line + "\n}" }

func adaptCaddyfile(caddyfile string) ([]byte, error) {
	provisioning.Lock()
	defer provisioning.Unlock()
	adapted, _, err := caddyconfig.GetAdapter("caddyfile").Adapt([]byte(caddyfile), nil)
	return adapted, err
}

func refusedWith(t *testing.T, message string, parts ...string) {
	t.Helper()
	if contains(t, message, parts...); strings.Contains(message, storePassword) {
		t.Errorf("the password is in: %s", message)
	}
}

func TestAffinityAndStoreMistakesAreRefusedWithTheirLineInProcess(t *testing.T) {
	t.Parallel()
	const url = "postgres://app:" + storePassword + "@127.0.0.1:1/tasks"
	valid := storeBlock("store postgres " + url)
	for _, c := range []struct{ global, policy, line, want string }{
		{storeBlock("store postgres postgres://app:" + storePassword + "@127.0.0.1:port/tasks"), "a2a", "3", "URL"},
		{storeBlock("store postgres postgres://app:%zz" + storePassword + "@127.0.0.1/tasks"), "a2a", "3", "URL"},
		{storeBlock("store postgres " + url + "?sslmode=perhaps"), "a2a", "3", "URL"},
		{storeBlock("store postgres mysql://app:" + storePassword + "@127.0.0.1/tasks"), "a2a", "3", "URL"},
		{storeBlock("store postgres host=127.0.0.1 password=" + storePassword), "a2a", "3", "store postgres <url>"},
		{storeBlock("store postgres {http.vars.url}"), "a2a", "3", "{env.NAME}"},
		{storeBlock("store postgres {$A2A_UNSET_VARIABLE}"), "a2a", "3", "store postgres <url>"},
		{storeBlock("store redis " + url), "a2a", "3", "the only driver is postgres"},
		{storeBlock("store " + url), "a2a", "3", "store postgres <url>"},
		{storeBlock("store " + url + " postgres"), "a2a", "3", "the only driver is postgres"},
		{storeBlock(url), "a2a", "3", "it takes store"},
		{storeBlock("store postgres {\n" + url + "\n}"), "a2a", "3", "store postgres <url>"},
		{storeBlock("store postgres " + url + " {\npassword " + storePassword + "\n}"), "a2a", "4", "takes no block"},
		{storeBlock("store postgres " + url + "\nstore postgres " + url), "a2a", "4", "only once"},
		{"a2a_failure store postgres " + url, "a2a", "2", "takes only a { } block"},
		{valid + "\n" + valid, "a2a", "5", "only once"},
		{valid, "a2a roundrobin", "8", `"roundrobin" is no load balancing policy`},
		{valid, "a2a a2a", "8", "its own fallback"},
		{valid, "a2a first second", "8", "wrong argument count"},
		{valid, "a2a {\nfallback first\n}", "9", "lb_policy a2a [<fallback policy>]"},
	} {
		_, err := adaptCaddyfile(clusterCaddyfile(c.global, c.policy))
		refusedWith(t, fmt.Sprint(err), "Caddyfile:"+c.line, c.want)
	}
}

func TestAffinityAndStoreHaveJSONTwins(t *testing.T) {
	t.Parallel()
	url := "postgres://app:" + storePassword + "@" + closedAddress(t) + "/tasks"
	validate := func(config string) (string, error) {
		path := filepath.Join(t.TempDir(), "caddy.json")
		must(t, os.WriteFile(path, []byte(config), 0o600))
		return command(t, "", "validate", "--config", path)
	}
	var config string
	for _, c := range [][2]string{
		{"a2a", `{"policy":"a2a"}`},
		{"a2a cookie replica {\nfallback first\n}", `{"fallback":{"fallback":{"policy":"first"},"name":"replica","policy":"cookie"},"policy":"a2a"}`},
		{"a2a weighted_round_robin 2 1", `{"fallback":{"policy":"weighted_round_robin","weights":[2,1]},"policy":"a2a"}`},
	} {
		adapted, err := adaptCaddyfile(clusterCaddyfile(storeBlock("store postgres "+url), c[0]))
		must(t, err)
		config = string(adapted)
		equal(t, "the app", gjson.Get(config, "apps.a2a_failure").Raw, `{"store":{"driver":"postgres","url":"`+url+`"}}`)
		contains(t, config, `"selection_policy":`+c[1])
		output, err := validate(config)
		equal(t, output, err, nil)
	}
	for _, c := range [][3]string{
		{`"driver":"postgres"`, `"driver":"redis"`, "the only driver is postgres"},
		{`/tasks"`, `/tasks?sslmode=perhaps"`, "URL"},
		{`"weighted_round_robin"`, `"heaviest"`, "heaviest"},
		{`"policy":"weighted_round_robin","weights":[2,1]`, `"policy":"a2a"`, "its own fallback"},
		{`"handler":"a2a_failure"`, `"handler":"a2a_failure","retry":{"recover":{"storage":{"module":"redis"}}}`, "caddy a2a-failure import"},
	} {
		broken := strings.Replace(config, c[0], c[1], 1)
		equal(t, "it is JSON", json.Valid([]byte(broken)), true)
		output, err := validate(broken)
		equal(t, c[1]+" is refused", err != nil, true)
		refusedWith(t, output, c[2])
	}
}

func TestDrainIsRefusedWithoutThePolicy(t *testing.T) {
	t.Parallel()
	upstream := closedAddress(t)
	proxy := startCaddy(t, balancedSite("drain 1m", "a2a", upstream))
	contains(t, fmt.Sprint(proxy.Reload(testContext(t), site("drain 1m", upstream))), "drain needs `lb_policy a2a`")
}
