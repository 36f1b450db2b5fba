import { createRequire } from 'node:module';
import RedisMock from 'ioredis-mock';

// ioredis-mock creates a Lua state and compiles the script on every call, which dominates test time. This patch caches
// both, as Redis does. Redis forbids scripts to set globals, so no data leaks between calls.
const requireFromMock = createRequire(createRequire(import.meta.url).resolve('ioredis-mock'));
const { lua, lualib, lauxlib } = requireFromMock('fengari');
const interop = requireFromMock('fengari-interop');

const [createLuaState, openLibraries, openInterop] = [lauxlib.luaL_newstate, lualib.luaL_openlibs, interop.luaopen_js];
const idleStates = [];
/** For each Lua state, maps a script's source to the registry reference of its compiled function. */
const compiledScripts = new WeakMap();

lauxlib.luaL_newstate = () => {
  if (idleStates.length > 0) return idleStates.pop();
  const state = createLuaState();
  openLibraries(state);
  openInterop(state);
  compiledScripts.set(state, new Map());
  return state;
};
lualib.luaL_openlibs = interop.luaopen_js = () => undefined;

lua.lua_close = (state) => {
  lua.lua_settop(state, 0);
  idleStates.push(state);
};

lauxlib.luaL_dostring = (state, source) => {
  const [scripts, key] = [compiledScripts.get(state), Buffer.from(source).toString('latin1')];
  if (!scripts.has(key)) {
    const errorCode = lauxlib.luaL_loadstring(state, source);
    if (errorCode) return errorCode;
    scripts.set(key, lauxlib.luaL_ref(state, lua.LUA_REGISTRYINDEX));
  }
  lua.lua_rawgeti(state, lua.LUA_REGISTRYINDEX, scripts.get(key));
  return lua.lua_pcall(state, 0, lua.LUA_MULTRET, 0);
};

export { RedisMock };
