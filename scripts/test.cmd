@echo off
rem Sets up whatever is missing, then runs ruff, mypy and pytest; with ARGS, only `pytest ARGS`.
setlocal
if not defined PYTHON (where py >nul 2>nul && set "PYTHON=py" || set "PYTHON=python")
"%PYTHON%" "%~dp0bootstrap.py" test %*
exit /b %errorlevel%
