package httpmsg

import (
	"net/http"
	"testing"
)

func TestAddCookies(t *testing.T) {
	header := http.Header{"Cookie": {"lb=old; session=1", "gone=1;expired=1"}}
	addCookies(header, []string{"lb=first", `lb="new"; Path=/`, "gone=; Max-Age=0", "expired=2; Expires=Thu, 01 Jan 1970 00:00:00 GMT", "malformed"})
	if got := header["Cookie"]; len(got) != 1 || got[0] != `session=1; lb="new"` {
		t.Errorf("got %q", got)
	}
}
