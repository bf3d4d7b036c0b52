package pushurl

import "testing"

func mustMap(t *testing.T, pairs ...string) (m Map) {
	for i := 0; i < len(pairs); i += 2 {
		from, fromErr := ParsePrefix(pairs[i])
		to, toErr := ParsePrefix(pairs[i+1])
		if fromErr != nil || toErr != nil {
			t.Fatal(fromErr, toErr)
		}
		m = append(m, Mapping{from, to})
	}
	return m
}

func TestAURLMatchesOnlyAtABoundary(t *testing.T) {
	m := mustMap(t, "https://app.test/hooks/", "http://caddy.test:8081/app", "https://app.test/hooks/b", "http://caddy.test:8081/b", "http://all.test", "http://caddy.test")
	for url, want := range map[string]string{
		"https://app.test/hooks":                "http://caddy.test:8081/app",
		"https://app.test/hooks/a%2Fb?k=v%20#f": "http://caddy.test:8081/app/a%2Fb?k=v%20#f",
		"HTTPS://App.Test:443/hooks/":           "http://caddy.test:8081/app/",
		"https://app.test/hooks/b/c":            "http://caddy.test:8081/b/c",
		"http://all.test?k=v":                   "http://caddy.test?k=v",
		"http://all.test//other.test":           "http://caddy.test//other.test",

		"https://app.test/hooks-2": "", "https://app.test.other.test/hooks": "", "https://app.test:8443/hooks": "", "http://app.test/hooks": "",
		"https://app.test@other.test/hooks": "", "https://user@app.test/hooks": "", "http://all.test@other.test": "", "http://all.testing": "",
		"https://app.test/hooks/../admin": "", "https://app.test/hooks/%2e%2E/admin": "", "https://app.test/hooks/a%2f..%2f..": "",
		"https://app.test/hooks/..;/admin": "", `https://app.test/hooks/..\admin`: "", "https://app.test/hooks/.\t./admin": "", "app.test/hooks": "",
	} {
		got, isMapped := m.Replace(url)
		if isMapped != (want != "") || isMapped && got != want || !isMapped && got != url {
			t.Errorf("%s: got %s, want %q", url, got, want)
		}
	}
	if got, _ := m.Reversed().Replace("http://caddy.test:8081/app/a?k=v"); got != "https://app.test/hooks/a?k=v" {
		t.Errorf("mapped back to %s", got)
	}
}

func TestAPrefixMustBeAPlainURL(t *testing.T) {
	for _, text := range []string{"", "app.test", "/hooks", "ftp://app.test", "https://", "https://u@app.test", "https://app.test?k", "https://app.test/a/../b", "https://app.test/{path}"} {
		if _, err := ParsePrefix(text); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
}
