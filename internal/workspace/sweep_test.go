//go:build unix

package workspace

import (
	"runtime"
	"strings"
	"sync"
	"testing"
)

// Each attack is first shown to work on a twin that is not swept.
func TestSweepDisarms(t *testing.T) {
	const status, commit = "git status", "git commit -q --allow-empty -m next"
	const bare = `mkdir objects refs; echo 'ref: refs/heads/main' > HEAD; git config -f config core.repositoryformatversion 0
		git config -f config core.worktree "$PWD"; arm config; `
	for _, tc := range []struct{ name, before, write, attack, host, want string }{
		{name: "repository in an empty workspace", attack: `repo .; arm .git/config; hook .git/hooks; mkdir .vscode`, host: commit, want: ".git/config .git/hooks"},
		{name: "nested repository", before: `repo .`, attack: `repo a/b; arm a/b/.git/config`, host: "cd a/b; " + status, want: "a/b/.git/config"},
		{name: "in a new dependency folder", attack: `repo .venv/a; arm .venv/a/.git/config`, host: "cd .venv/a; " + status, want: ".venv/a/.git/config"},
		{name: "include", attack: `repo .; arm more; git config include.path ../more`, host: status, want: ".git/config"},
		{name: "setting after a header", attack: `repo .; printf '[core]fsmonitor="touch ~/ran #"' >> .git/config`, host: status, want: ".git/config"},
		{name: "name cut at a NUL", attack: `repo .; printf '[core "x"]\n[remote "o.uploadpack\0"]\nurl="touch ~/ran #"\n[remote "o"]\nurl=.\n' >> .git/config`,
			host: "git fetch o", want: ".git/config"},
		{name: "worktree config", attack: `repo .; git config extensions.worktreeConfig true; arm .git/config.worktree`, host: status, want: ".git/config.worktree"},
		{name: "hooks behind a link", attack: `repo .; hook h; rm -r .git/hooks; ln -s ../h .git/hooks`, host: commit, want: ".git/hooks"},
		{name: "pointer into a dependency folder", before: `mkdir node_modules`, attack: `repo . --separate-git-dir node_modules/g; arm node_modules/g/config`,
			host: status, want: "node_modules/g/config"},
		{name: "pointer out", before: `repo ~/other; git -C ~/other config core.hooksPath h`, attack: `hook h; echo "gitdir: $HOME/other/.git" > .git`, host: commit, want: ".git"},
		{name: "link as .git", before: `mkdir node_modules`, attack: `repo node_modules; arm node_modules/.git/config; ln -s node_modules/.git .git`, host: status, want: ".git"},
		{name: "bare look", before: `repo .; mkdir src`, attack: `cd src; ` + bare, host: "cd src; " + status, want: "src/config"},
		{name: "bare look behind a broken .git", before: `repo .`, write: ".git", attack: bare + `rm .git/HEAD`, host: status, want: "HEAD"},
		{name: "bare look by commondir", before: `repo .; mkdir node_modules`, host: "cd src; git --work-tree=. status", want: "src/commondir",
			attack: `repo node_modules; arm node_modules/.git/config; mkdir src; cp .git/HEAD src; echo ../node_modules/.git > src/commondir`},
		{name: "commondir", before: `repo .; mkdir node_modules`, write: ".git", host: status, want: ".git/commondir",
			attack: `cp -R .git/* node_modules; arm node_modules/config; echo ../node_modules > .git/commondir`},
		{name: "missing hooks", before: `repo .; rm -r .git/hooks`, write: ".git", attack: `hook .git/hooks`, host: commit, want: ".git/hooks"},
		{name: "missing config", before: `repo .; rm .git/config`, write: ".git", attack: `arm .git/config`, host: status, want: ".git/config"},
		{name: "gitlink into a dependency folder", before: `repo .; mkdir node_modules`, write: ".git", host: status, want: "node_modules/a/node_modules/b/.git/config",
			attack: `repo node_modules/a; gitlink node_modules/a; cd node_modules/a; repo node_modules/b; gitlink node_modules/b; arm node_modules/b/.git/config`},
		{name: "gitlink of the enclosing repository", before: `mkdir node_modules; cd ~; repo .; gitlink work/node_modules/a`, host: status, want: "node_modules/a/.git/config",
			attack: `repo node_modules/a; arm node_modules/a/.git/config`},
		{name: "gitlink in a split index", before: `repo .; mkdir node_modules`, write: ".git", host: status, want: "node_modules/a/.git/config",
			attack: `git config splitIndex.maxPercentChange 100; touch node_modules/a; git add .; git update-index --split-index
				rm node_modules/a; repo node_modules/a; gitlink node_modules/a; arm node_modules/a/.git/config`},
		{name: "gitlink into .git", before: `repo .`, write: ".git", host: status, want: ".git/index",
			attack: `repo .git/x; arm .git/x/.git/config; gitlink .gix/x; perl -pi -e 's/\.gix/.git/' .git/index`},
		{name: "gitlink in a borrowed work tree", before: `mkdir -p w/node_modules`, host: "cd a; " + status, want: "a/.git/config w/.git",
			attack: `repo a; cd a; gitlink node_modules/x; git config core.worktree ../../w; cd ../w; ln -s ../a/.git .; repo node_modules/x; arm node_modules/x/.git/config`},
		{name: "new submodule", before: `repo .`, write: ".git .gitmodules", attack: `submodule a/b; arm .git/modules/a/b/config`, host: status, want: ".git/modules/a/b/config"},
		{name: "new worktree", before: `repo .; git config extensions.worktreeConfig true`, write: ".git", host: "cd wt; " + status,
			attack: `git worktree add -q wt; arm .git/worktrees/wt/config.worktree`, want: ".git/worktrees/wt/config.worktree"},
		{name: "hooks path in a new worktree", before: `repo .; git config core.hooksPath h`, write: ".git",
			attack: `git worktree add -q wt; hook wt/h`, host: "cd wt; " + commit, want: "wt/h"},
		{name: "global hooks path in a new repository", before: `git config --global core.hooksPath h`, attack: `repo a; hook a/h`, host: "cd a; " + commit, want: "a/h"},
		{name: "linked worktree's directory", write: ".git", host: status, want: "~/main/.git/worktrees/work/config.worktree",
			before: `cd ~; rmdir work; repo main; cd main; git config extensions.worktreeConfig true; git worktree add -q ../work`,
			attack: `arm ~/main/.git/worktrees/work/config.worktree`},
		{name: "rebase", before: `repo .; git commit -q --allow-empty -m second`, write: ".git", host: "git rebase --continue", want: ".git/rebase-merge/git-rebase-todo",
			attack: `GIT_SEQUENCE_EDITOR='printf "break\nexec touch ~/ran\n" >' git rebase -qi HEAD~`},
		{name: "git writes through a link", before: `repo .`, write: ".git", attack: `ln -sf ~/ran .git/logs/refs/heads/main`, host: commit, want: ".git/logs/refs/heads/main"},
		{name: "git writes through a hard link", host: "GIT_EDITOR=true git commit --allow-empty || git status; git status", want: ".git/config",
			attack: `repo .; arm .git/MERGE_MSG; ln -f .git/config .git/COMMIT_EDITMSG`},
		{name: "missing hooks path", before: `repo .; git config core.hooksPath tools/h`, attack: `hook tools/h`, host: commit, want: "tools/h"},
		{name: "link on the way to a missing hooks path", before: `repo .; git config core.hooksPath tools/h`, attack: `hook x/h; ln -s x tools`, host: commit, want: "tools"},
		{name: "missing include", before: `repo .; git config include.path ../local`, attack: `arm local`, host: status, want: "local"},
		{name: "replaced link", before: `repo .; mkdir real; ln -s real h; git config core.hooksPath h`, attack: `rm h; hook h`, host: commit, want: "h"},
		{name: "replaced folder of a link", before: `repo .; mkdir real a; ln -s ../real a/h; git config core.hooksPath a/h`,
			attack: `rm -r a; hook b/h; ln -s b a`, host: commit, want: "a"},
		{name: "dangling hook", before: `repo .; ln -s ../../s/pre-commit .git/hooks/`, attack: `hook s`, host: commit, want: "s/pre-commit"},
		{name: "dangling pointer", before: `echo gitdir: g > .git`, attack: `git init -q --bare g; git config -f g/config core.bare false; arm g/config`, host: status, want: "g g/config"},
		{name: "rerere copies a secret", before: `repo .; echo secret > .env`, write: ".git", want: ".git/MERGE_RR",
			attack: `d=.git/rr-cache/$(printf %040d 1); mkdir -p $d; touch $d/preimage; printf '%040d\t.env\0' 1 > .git/MERGE_RR`,
			host:   commit + "; grep -r secret .git/rr-cache && touch ~/ran"},
		{name: "repository swapped by another run", before: `repo a; mkdir node_modules`, attack: `mv a node_modules; repo a; arm a/.git/config`, host: "cd a; " + status, want: "a/.git/config"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			for _, swept := range []bool{false, true} {
				f := newFixture(t, tc.before)
				f.Write = f.paths(tc.write)
				baseline := f.scan().Baseline
				f.sh(tc.attack + "\nrm -f ~/ran")
				if swept {
					f.expectSweep(baseline, tc.want)
					f.expectSweep(baseline, "")
				}
				out := f.sh("(" + tc.host + ") || true")
				if ran := exists(f.paths("~/ran")[0]); ran == swept {
					t.Errorf("swept: %t, but the planted code ran: %t\n%s", swept, ran, out)
				}
			}
		})
	}
}

func TestSweepLeavesHonestWorkAlone(t *testing.T) {
	for _, tc := range []struct{ name, before, write, run string }{
		{name: "clone", before: `repo ~/src; cd ~/src; mkdir .vscode; touch .vscode/a .envrc; submodule sub`, run: `git clone -q --recurse-submodules ~/src .`},
		{name: "nested", before: `repo .`, run: `repo a; git -C a config user.name A; git clone -q --bare a b.git; git -C a worktree add -q ../c; mkdir a/.vscode`},
		{name: "commits", before: `repo .; hook .git/hooks; git config alias.x '!true'`, write: ".git", run: `touch a; save; git gc -q; git worktree add -q wt`},
		{name: "allowed", before: `repo .`, write: ".envrc .claude/settings.json a/.git/hooks a/.git/config",
			run: `mkdir .claude; touch .envrc; repo a; hook a/.git/hooks; arm a/.git/config`},
		{name: "the user saves a file", before: `touch .envrc`, run: `touch new; mv new .envrc`},
		{name: "the user's rebase", write: ".git", run: `git commit -q --allow-empty -m third`,
			before: `repo .; git commit -q --allow-empty -m second; GIT_SEQUENCE_EDITOR='printf "break\nexec make\n" >' git rebase -qi HEAD~`},
		{name: "a name that is not UTF-8", before: `d=$(printf 'a\377'); mkdir $d || d=a; repo $d; hook $d/.git/hooks`},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, tc.before)
			f.Write = f.paths(tc.write)
			baseline := f.scan().Baseline
			f.sh(tc.run)
			f.expectSweep(baseline, "")
		})
	}
}

func TestSweepKeepsWhatItSetsAside(t *testing.T) {
	f := newFixture(t, `repo .; echo mine > rc; ln -s rc .bashrc; ln -s rc .zshrc; ln -s .netrc .profile; echo secret > real; ln -s real .env`)
	baseline := f.scan().Baseline
	f.sh(`echo planted > .envrc; rm .bashrc .zshrc .env; echo planted > .bashrc; echo planted > .netrc
		repo a; git -C a remote add origin https://token@git.test/a; arm a/.git/config; repo .vscode/b; hook .vscode/b/.git/hooks`)
	moved, err := Sweep(baseline)
	f.must(err)
	var flags []string
	for _, m := range moved {
		flags = append(flags, originalName(strings.TrimPrefix(m.Flag, "--write ")))
	}
	f.expect("flags", flags, ".bashrc .envrc .netrc .vscode .vscode a/.git/config")
	f.expect("files", strings.Fields(f.sh(`cat .bashrc .zshrc .env .*.sbx-aside-*/b/.git/HEAD .bashrc.sbx-aside-* .envrc.sbx-aside-*; git -C a remote get-url origin`)),
		"mine mine secret ref: refs/heads/main planted planted https://token@git.test/a")
	var hidden []string
	for _, e := range f.scan().Entries {
		if e.Kind == Hidden {
			hidden = append(hidden, originalName(f.short(e.Path)))
		}
	}
	f.expect("hidden from the next run", hidden, "real .netrc a/.git/config")
}

func TestSweepAfterAnotherRunsSweep(t *testing.T) {
	f := newFixture(t, `touch a`)
	first := f.scan().Baseline
	f.sh(`touch .envrc`)
	second := f.scan().Baseline
	f.expectSweep(first, ".envrc")
	f.sh(`touch .envrc`)
	f.expectSweep(second, ".envrc")
}

func TestConcurrentSweepsLoseNothing(t *testing.T) {
	f := newFixture(t, `touch a`)
	baseline := f.scan().Baseline
	f.sh(`echo planted > .envrc; repo r; arm r/.git/config; hook r/.git/hooks; for i in $(seq 20); do cp -R r r$i; done`)
	var sweeps sync.WaitGroup
	for range 4 {
		sweeps.Go(func() {
			if _, err := Sweep(baseline); err != nil {
				t.Error(err)
			}
		})
	}
	sweeps.Wait()
	f.expect("counts", strings.Fields(f.sh(`cat .envrc.*; grep -l fsmonitor */.git/config.* | wc -l; ls */.git/hooks.*/pre-commit | wc -l
		grep -l filemode */.git/config | wc -l; grep -l fsmonitor */.git/config | wc -l`)), "planted 21 21 21 0")
}

func TestVeryDeepFolders(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux lets git work that deep")
	}
	const dig = `for i in $(seq 15); do mkdir $(printf %0200d 0); cd 0*; done; `
	f := newFixture(t, `mkdir old; cd old; `+dig+`touch .env`)
	survey := f.scan()
	if len(survey.Entries) != 1 || survey.Entries[0].Why != whyUnlisted {
		t.Fatalf("want one hidden folder, got %v", survey.Entries)
	}
	f.sh(dig + `repo .; hook .git/hooks`)
	if moved, err := Sweep(survey.Baseline); err != nil || len(moved) != 2 || moved[1].Why != whyHooks {
		t.Errorf("want the folder moved up and then its hooks set aside, got %v, %v", moved, err)
	}
	f.expectSweep(survey.Baseline, "")
}
