package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf16"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/a2a-failure/caddy-a2a-failure/internal/admin"
)

// adminOptions are the flags of a command that asks a running Caddy.
type adminOptions struct {
	address, configFile, adapter string
	asJSON                       bool
}

func (o *adminOptions) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&o.address, "address", "", "the address of Caddy's admin API, if it is not the default")
	flags.StringVarP(&o.configFile, "config", "c", "", "a configuration to take that address from")
	flags.StringVarP(&o.adapter, "adapter", "a", "", "the adapter for --config")
	flags.BoolVar(&o.asJSON, "json", false, "print JSON")
}

func (o *adminOptions) findAddress() (string, error) {
	var loaded []byte
	if o.address == "" && o.configFile != "" {
		var err error
		loaded, _, _, err = caddycmd.LoadConfig(o.configFile, o.adapter)
		if err != nil {
			return "", err
		}
		// Caddy would fall back on the default address, which may be another Caddy's.
		if gjson.GetBytes(loaded, "admin.disabled").Bool() {
			return "", fmt.Errorf("%s has the admin endpoint off, and this command needs it", o.configFile)
		}
	}
	return caddycmd.DetermineAdminAPIAddress(o.address, loaded, o.configFile, o.adapter)
}

func ask[Answer admin.Page | admin.Stopped | admin.Statuses](o *adminOptions, method, path string, query url.Values) (answer Answer, err error) {
	address, err := o.findAddress()
	if err != nil {
		return answer, err
	}
	probe, err := caddycmd.AdminAPIRequest(address, http.MethodGet, admin.RootPath, nil, nil)
	if err != nil {
		return answer, fmt.Errorf("no Caddy with this module answers at %s: its admin endpoint may be off, or at another --address (%w)", address, err)
	}
	_ = probe.Body.Close()
	response, err := caddycmd.AdminAPIRequest(address, method, path+"?"+query.Encode(), nil, nil)
	if err != nil {
		// Caddy gives the body of a refusal only as the end of a text.
		if _, body, _ := strings.Cut(err.Error(), "{"); gjson.Valid("{" + body) {
			err = errors.New(gjson.Get("{"+body, "error").Str)
		}
		return answer, err
	}
	defer func() { _ = response.Body.Close() }()
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer, err
}

// printJSON also escapes the controls that JSON may leave as they are.
func printJSON[Answer admin.Page | admin.Stopped | admin.Statuses](out io.Writer, answer Answer) error {
	encoded, err := json.Marshal(answer)
	var escaped strings.Builder
	for _, c := range string(encoded) {
		if unicode.IsPrint(c) {
			escaped.WriteRune(c)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, c) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	if err == nil {
		_, err = fmt.Fprintln(out, escaped.String())
	}
	return err
}
