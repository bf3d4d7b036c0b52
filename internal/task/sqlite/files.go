package sqlite

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/statements"
)

// This file takes in the items that formats 1 and 2 kept as a file each.
//
// A file is read under the lock for writing, and is removed only after the commit. No process uses the database until it has
// seen every file go. So a kill at any point loses nothing, and a second process cannot bring back an item that the first has since deleted.

// filesPerCommit keeps another process from waiting long for the lock.
const filesPerCommit = 500

// foldersOfFiles returns the path of each folder of a name and a kind.
func (d *database) foldersOfFiles() (folders []string, err error) {
	if d.KeepOfFiles == nil {
		return nil, nil
	}
	names, err := d.list(task.Root)
	for _, name := range names {
		if !name.IsDir() {
			continue
		}
		kinds, err := d.list(path.Join(task.Root, name.Name()))
		if err != nil {
			return nil, err
		}
		for _, kind := range kinds {
			if slices.Contains(task.Kinds(), task.Kind(kind.Name())) {
				folders = append(folders, path.Join(task.Root, name.Name(), kind.Name()))
			}
		}
	}
	return folders, err
}

func (d *database) onDisk(key string) string { return filepath.Join(d.Root, filepath.FromSlash(key)) }

func (d *database) list(folder string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(d.onDisk(folder))
	return entries, unlessGone(err)
}

// unlessGone allows for another process that is taking the same files in.
func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (d *database) takeIn(folders []string) error {
	var count int
	for _, folder := range folders {
		files, err := d.list(folder)
		if err != nil {
			return err
		}
		files = slices.DeleteFunc(files, func(file fs.DirEntry) bool { return !task.IsDigest(file.Name()) })
		for batch := range slices.Chunk(files, filesPerCommit) {
			taken, err := d.takeBatch(folder, batch)
			if err != nil {
				return err
			}
			count += taken
		}
		d.removeIfEmpty(folder)
		d.removeIfEmpty(path.Dir(folder))
	}
	if count > 0 {
		d.Logger().Info("moved the records of an earlier release from their files into the database", zap.String("file", d.file), zap.Int("records", count))
	}
	return nil
}

// removeIfEmpty also syncs the removals, so that a power cut does not bring the files back.
func (d *database) removeIfEmpty(folder string) {
	if os.Remove(d.onDisk(folder)) == nil {
		folder = path.Dir(folder)
	}
	if opened, err := os.Open(d.onDisk(folder)); err == nil {
		_ = opened.Sync() // Windows cannot sync a folder.
		_ = opened.Close()
	}
}

func (d *database) takeBatch(folder string, files []fs.DirEntry) (count int, err error) {
	var taken []string
	err = d.transact(func(c *connection) error {
		for _, file := range files {
			key := path.Join(folder, file.Name())
			isTaken, err := d.takeFile(c, key)
			if err != nil {
				return err
			}
			if isTaken {
				taken = append(taken, key)
			}
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	for _, key := range taken {
		if err := unlessGone(os.Remove(d.onDisk(key))); err != nil {
			d.Logger().Warn("a file of an earlier release is in the database now, and could not be removed", zap.Error(err))
		}
	}
	return len(taken), nil
}

// unreadableItem stands for a file that could not be read, so that its key is an error as it was before, and is not taken for one with no record.
var unreadableItem = []byte("an unreadable file")

func (d *database) takeFile(c *connection, key string) (isTaken bool, err error) {
	const insert = `INSERT INTO a2a_failure_items (key, value, expires) VALUES ($1, $2, $3) ON CONFLICT `
	kind := task.Kind(path.Base(path.Dir(key)))
	var expires time.Time
	value, err := os.ReadFile(d.onDisk(key))
	if err == nil {
		expires, err = kind.Expiry(value, d.KeepOfFiles())
	}
	switch {
	case err == nil:
		// The database has the key already after a kill, and after a return to the earlier release.
		_, err = c.exec(statements.Statement{
			SQL:       insert + `DO UPDATE SET value = excluded.value, expires = excluded.expires WHERE excluded.expires > expires OR value = $4`,
			Arguments: []any{key, value, expires.UnixMilli(), unreadableItem},
		})
		return true, err
	case unlessGone(err) == nil:
		return false, nil
	}
	d.Logger().Warn("a file of an earlier release cannot be read, and is left as it is", zap.String("file", d.onDisk(key)), zap.Error(err))
	expires = time.Now()
	if info, err := os.Lstat(d.onDisk(key)); err == nil {
		expires = info.ModTime()
	}
	expires = expires.Add(kind.Lifetime(d.KeepOfFiles()))
	if time.Now().After(expires) {
		return false, nil
	}
	_, err = c.exec(statements.Statement{SQL: insert + `DO NOTHING`, Arguments: []any{key, unreadableItem, expires.UnixMilli()}})
	return false, err
}
