package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/certmagic"
	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/a2a-failure/caddy-a2a-failure/config"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/postgres"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/sqlite"
)

func importCommand() *cobra.Command {
	var to, from string
	command := &cobra.Command{
		Use:   "import --config FILE [--from FILE]",
		Short: "Copies the records from SQLite or a Caddy storage into the configured store",
		Long: `For each directive with recover, stall or deduplicate in --config, copies the records of its name into its store.
They are read from the storage that the directive of that name has in --from, or else from that
configuration's global storage. Both are Caddyfiles or JSON, and --from defaults to --config.

It deletes nothing, and replaces a record only with a newer one, so it can be run again.
Run it last when the old Caddy has stopped, and before the new one starts.`,
		Args:         cobra.NoArgs,
		SilenceUsage: true,
		RunE: func(command *cobra.Command, _ []string) error {
			if to == "" {
				return errors.New("name the new configuration with --config")
			}
			ctx, cancel := caddy.NewContext(caddy.Context{Context: command.Context()})
			defer cancel()
			return importRecords(ctx, to, cmp.Or(from, to), command.OutOrStdout())
		},
	}
	command.Flags().StringVarP(&to, "config", "c", "", "the configuration that names the store")
	command.Flags().StringVar(&from, "from", "", "the configuration that the records were written under")
	return command
}

func importRecords(ctx caddy.Context, to, from string, out io.Writer) error {
	target, directives, err := loadConfig(to)
	if err != nil {
		return err
	}
	source, earlier, err := loadConfig(from)
	if err != nil {
		return err
	}
	directives = slices.DeleteFunc(directives, func(d config.Config) bool { return d.StoringOption() == "" && !d.Recovers() })
	if len(directives) == 0 {
		return fmt.Errorf("%s has no directive with recover, stall or deduplicate", to)
	}
	var unreadable int
	for _, directive := range directives {
		store, err := openStore(ctx, target, directive)
		if err != nil {
			return fmt.Errorf("%s: %w", to, err)
		}
		name := directive.AgentName()
		if from == to {
			earlier = nil // A storage in the directive is where the records are to go.
		}
		for _, module := range storagesOf(name, source, earlier) {
			storage, err := openStorage(ctx, module)
			if err != nil {
				return fmt.Errorf("%s: %w", from, err)
			}
			count, err := task.Import(ctx, store, name, directive.KeepTime(), sourcesIn(storage)...)
			if err != nil {
				return fmt.Errorf("%s, after %d records: %w", name, count.Copied, err)
			}
			unreadable += count.Unreadable
			_, _ = fmt.Fprintf(out, "%s, from %s: %d copied, %d there already, %d expired, %d unreadable\n",
				name, cmp.Or(gjson.Get(module, "module").Str, "Caddy's data directory"), count.Copied, count.Present, count.Expired, count.Unreadable)
		}
	}
	if unreadable > 0 {
		return fmt.Errorf("%d records are damaged or of a later release, and were left out", unreadable)
	}
	return nil
}

// storagesOf returns the storage modules, in JSON, that a name's records may be in. An empty one is Caddy's default.
func storagesOf(name string, document gjson.Result, directives []config.Config) (modules []string) {
	global := document.Get("storage").Raw
	for _, d := range directives {
		if d.AgentName() == name && d.Retry != nil && d.Retry.Recover != nil {
			modules = append(modules, cmp.Or(string(d.Retry.Recover.Storage), global))
		}
	}
	slices.Sort(modules)
	if len(modules) == 0 {
		return []string{global}
	}
	return slices.Compact(modules)
}

func openStorage(ctx caddy.Context, module string) (certmagic.Storage, error) {
	if module == "" {
		return caddy.DefaultStorage, nil
	}
	loaded, err := ctx.LoadModule(&config.Recover{Storage: json.RawMessage(module)}, "Storage")
	if err != nil {
		return nil, err
	}
	return loaded.(caddy.StorageConverter).CertMagicStorage()
}

// openStore chooses a directive's store as the handler does.
func openStore(ctx caddy.Context, document gjson.Result, directive config.Config) (task.Store, error) {
	var app config.App
	if err := json.Unmarshal([]byte(cmp.Or(document.Get("apps."+config.HandlerName).Raw, "{}")), &app); err != nil {
		return nil, errors.New("the app a2a_failure is malformed") // The cause may quote the URL.
	}
	if err := app.Check(); err != nil {
		return nil, err
	}
	var module string
	if directive.Recovers() {
		module = string(directive.Retry.Recover.Storage)
	}
	if module == "" && app.Store != nil {
		url, err := app.Store.ExpandedURL()
		if err != nil {
			return nil, err
		}
		return postgres.Open(url, caddy.Log)
	}
	module = cmp.Or(module, document.Get("storage").Raw)
	if module != "" && gjson.Get(module, "module").Str != "file_system" {
		return nil, errors.New("it names no store to copy into; add the global option `a2a_failure { store postgres <url> }`, or `storage file_system <path>` in recover")
	}
	storage, err := openStorage(ctx, module)
	if err != nil {
		return nil, err
	}
	return sqlite.Open(sqlite.Options{Root: storage.(*certmagic.FileStorage).Path}), nil
}

// sourcesIn returns the items that a storage has as files, and those of the database in its folder. It leaves the files where they are.
func sourcesIn(storage certmagic.Storage) []task.Source {
	files, isFiles := storage.(*certmagic.FileStorage)
	if !isFiles {
		return []task.Source{task.FromStorage(storage)}
	}
	return []task.Source{task.FromStore(sqlite.Open(sqlite.Options{Root: files.Path})), task.FromStorage(storage)}
}
