package caller

import (
	"net/http"
	"strings"
	"testing"
)

func TestOnlyHeadersOfAKnownKindAreAnonymous(t *testing.T) {
	for want, names := range map[bool]string{
		true: `grpc-previous-rpc-attempts X-Envoy-Attempt-Count X-Retry-Count X-Stainless-Retry-Count Amz-Sdk-Request Amz-Sdk-Invocation-Id
			X-Request-Start X-Envoy-Expected-Rq-Timeout-Ms X-Datadog-Trace-Id X-Datadog-Parent-Id X-Datadog-Sampling-Priority X-Datadog-Tags
			Newrelic X-NewRelic-Transaction X-Amz-Cf-Id X-Azure-Ref X-Arr-Log-Id X-Ms-Client-Request-Id X-AppGW-Trace-Id Request-Id
			X-Kong-Request-Id Kong-Request-Id Traceparent User-Agent`,
		false: `Authorization Cookie X-Api-Key X-User X-User-Id X-Consumer-Id X-Consumer-Username X-Ms-Client-Principal-Id X-Session-Id
			X-Parent-Id X-Retry-Token X-Amz-Security-Token X-Catalog-Id X-Datadogs X-Something-New`,
	} {
		for name := range strings.FieldsSeq(names) {
			if got := isAnonymous(http.CanonicalHeaderKey(name)); got != want {
				t.Errorf("%s: got %t", name, got)
			}
		}
	}
}
