const render = explorer(controls, draw);
export default { render };
